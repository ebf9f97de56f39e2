#include "common/heap/roots.h"

#include "agent/process/threads_win32.h"
#include "agent/runtime/nt_win32.h"
#include "common/heap/contexts.h"
#include "common/os/subject.h"

struct division {
    const struct image *image;
    struct maps maps; /* as of now: the agent's memory has changed since the image's */
    range_list taken; /* what is not to count as other memory */
    root_list *roots;
    bool failed;
};

static void add(struct division *division, struct root_range root)
{
    root.range.start = align_up(root.range.start, HEAP_WORD_BYTES);
    root.range.end = align_down(root.range.end, HEAP_WORD_BYTES);
    division->failed = division->failed ||
                       (root.range.start < root.range.end && !ARRAY_PUSH(division->roots, root));
}

static void take(struct division *division, uint64_t start, uint64_t end)
{
    division->failed =
        division->failed || !ARRAY_PUSH(&division->taken, (struct range){start, end});
}

/* This goes by the section's header, since the loader and the runtime protect some of their data
 * later. */
static void add_sections(struct division *division, const struct image_module *module)
{
    for (size_t i = 0; i < module->header_count; i++) {
        const IMAGE_SECTION_HEADER *section = &module->headers[i];
        uint64_t start = module->range.start + section->VirtualAddress;
        struct range data = {start, min_u64(start + section->Misc.VirtualSize, module->range.end)};
        if ((section->Characteristics & IMAGE_SCN_MEM_WRITE) == 0) {
            continue;
        }
        if (module->range.start == nt_agent_range().start) {
            add(division,
                (struct root_range){contexts_find(data), ROOT_MAPPING, NULL, CONTEXTS_ROOT_NAME});
        } else {
            add(division, (struct root_range){data, ROOT_GLOBAL, NULL, NULL});
        }
    }
}

static uint64_t end_of_allocation(const struct maps *maps, uint64_t base)
{
    uint64_t end = base;
    for (const struct mapping *mapping = maps_find(maps, end);
         mapping != NULL && mapping->start - mapping->offset == base;
         mapping = maps_find(maps, end)) {
        end = mapping->end;
    }
    return end;
}

static bool is_own_allocation(const struct division *division, struct thread_stack stack)
{
    for (size_t i = 0; i < division->taken.count; i++) {
        if (range_holds(division->taken.items[i], stack.committed.start)) {
            return false;
        }
    }
    /* A coroutine library may have pointed the TEB at a part of a larger area. */
    const struct mapping *first = maps_find(&division->image->maps, stack.allocation);
    return first != NULL && mapping_is_anonymous(first) && !first->readable;
}

static void add_thread(struct division *division, const struct host_thread *thread)
{
    struct thread_stack stack = threads_stack(thread);
    if (is_own_allocation(division, stack)) {
        take(division, stack.allocation,
             end_of_allocation(&division->image->maps, stack.allocation));
    } else {
        take(division, stack.committed.start, stack.committed.end);
    }
    if (thread->is_agent) {
        /* What Windows keeps in the kernel, such as the registers of a system call, Wine keeps on a
         * second stack right above the first. Ours hold addresses of blocks. */
        if (nt_find_export(nt_ntdll_range().start, "wine_get_version") != NULL) {
            take(division, stack.committed.end,
                 end_of_allocation(&division->image->maps, stack.committed.end));
        }
        return;
    }
    /* Nothing is kept below the stack pointer: this ABI has no red zone. */
    uint64_t sp = thread->registers.general[CPU_STACK_POINTER];
    if (thread->position == POSITION_EXACT && range_holds(stack.committed, sp)) {
        stack.committed.start = sp;
    }
    add(division, (struct root_range){stack.committed, ROOT_FRAME, thread, NULL});
    struct range teb = {thread->pointer, thread->pointer + TEB_BYTES};
    take(division, teb.start, teb.end);
    add(division, (struct root_range){teb, ROOT_TLS, thread, NULL});
    struct range registers = {(uintptr_t)&thread->registers,
                              (uintptr_t)thread->vectors + thread->vector_bytes};
    add(division, (struct root_range){registers, ROOT_REGISTERS, thread, NULL});
}

/* Reads the process's map and the list of the agent's memory. Either reading can map or unmap
 * memory that the other has listed, so both are repeated until no buffer has grown. */
static bool read_present_maps(struct division *division, struct error *err)
{
    struct maps *maps = &division->maps;
    range_list agent = {0};
    size_t room = 0;
    do {
        room = maps->text.capacity + maps->list.capacity + agent.capacity;
        if (!maps_read(maps, NULL, "maps", err) ||
            !(subject_list_agent_memory(&agent) || error_no_memory(err))) {
            return false;
        }
    } while (room != maps->text.capacity + maps->list.capacity + agent.capacity);
    for (size_t i = 0; i < agent.count; i++) {
        take(division, agent.items[i].start, agent.items[i].end);
    }
    return true;
}

static void add_other_memory(struct division *division)
{
    ranges_merge(&division->taken);
    for (size_t i = 0; i < division->maps.list.count; i++) {
        const struct mapping *mapping = &division->maps.list.items[i];
        bool is_shared = mapping->writable && mapping_is_shared_memory(mapping);
        struct range rest = {mapping->start, mapping->end};
        struct root_range root = {.kind = ROOT_MAPPING,
                                  .name = is_shared ? "shared memory" : "anonymous memory"};
        while (mapping->readable && (is_shared || mapping_is_anonymous(mapping)) &&
               ranges_next_gap(&division->taken, &rest, &root.range)) {
            add(division, root);
        }
    }
}

bool roots_find(const struct image *image, const struct block_index *index, root_list *roots,
                struct error *err)
{
    struct division division = {.image = image, .roots = roots};
    for (size_t i = 0; i < index->owned.count; i++) {
        take(&division, index->owned.items[i].start, index->owned.items[i].end);
    }
    for (size_t i = 0; i < image->threads->list.count; i++) {
        if (image->threads->list.items[i].pointer != 0) {
            add_thread(&division, &image->threads->list.items[i]);
        }
    }
    for (size_t i = 0; i < image->modules.count; i++) {
        add_sections(&division, &image->modules.items[i]);
    }
    if (!read_present_maps(&division, err)) {
        return false;
    }
    add_other_memory(&division);
    return !division.failed || error_no_memory(err);
}
