#include "cli/sources/engine.h"

#include <stdio.h>

#include "cli/client/process.h"
#include "cli/sources/agent_traces.h"
#include "cli/sources/allocators.h"
#include "common/heap/listing.h"
#include "common/os/subject.h"

static struct {
    const struct source *source; /* may be NULL */
    const struct image *image;
    pid_t live_pid;
    char folder[64];
    uint64_t agent_code;
} engine;

struct subject subject_get(void)
{
    return (struct subject){.folder = engine.live_pid != 0 ? engine.folder : NULL,
                            .pid = engine.live_pid,
                            .may_move_pages = true,
                            .agent_code = engine.agent_code,
                            .added_threads =
                                engine.source != NULL ? engine.source->added_threads : 0};
}

/* A mapping that is newer than the snapshot shares nothing with it. */
static void undo_sharing(struct maps *smaps)
{
    const struct maps *earlier = engine.source != NULL ? engine.source->earlier_smaps : NULL;
    for (size_t i = 0; earlier != NULL && i < smaps->list.count; i++) {
        struct mapping *mapping = &smaps->list.items[i];
        const struct mapping *before = maps_find(earlier, mapping->start);
        if (before != NULL) {
            uint64_t others_bytes =
                before->rss_bytes - min_u64(before->pss_bytes, before->rss_bytes);
            mapping->pss_bytes = mapping->rss_bytes - min_u64(others_bytes, mapping->rss_bytes);
        }
    }
}

bool subject_read_maps(struct maps *maps, const char *file, struct error *err)
{
    if (engine.source == NULL || (engine.live_pid != 0 && strcmp(file, "smaps") == 0)) {
        bool ok = maps_read(maps, engine.folder, file, err);
        undo_sharing(maps);
        return ok;
    }
    maps->list.count = 0;
    for (size_t i = 0; i < engine.source->maps.list.count; i++) {
        if (!ARRAY_PUSH(&maps->list, engine.source->maps.list.items[i])) {
            return error_no_memory(err);
        }
    }
    return true;
}

bool subject_list_agent_memory(range_list *list)
{
    list->count = 0;
    for (size_t i = 0; engine.image != NULL && i < engine.image->agent_memory.count; i++) {
        if (!ARRAY_PUSH(list, engine.image->agent_memory.items[i])) {
            return false;
        }
    }
    return true;
}

bool threads_read(struct host_threads *threads, struct error *err)
{
    if (engine.source == NULL) {
        return true;
    }
    const struct host_threads *all = &engine.source->threads;
    *threads = (struct host_threads){
        .pid = all->pid, .proc_pid = all->proc_pid, .tls_bytes = all->tls_bytes};
    for (size_t i = 0; i < all->list.count; i++) {
        if (!ARRAY_PUSH(&threads->list, all->list.items[i])) {
            return error_no_memory(err);
        }
    }
    return true;
}

static bool list_serving(struct heap *heap, struct error *err)
{
    const struct allocator *allocator = allocator_active();
    if (allocator->walk != NULL) {
        struct heap_visitor visitor = index_visitor(&heap->index);
        heap->is_complete = allocator->walk(heap->image, &visitor, &heap->totals, err);
        return heap->is_complete;
    }
    if (!allocators_can_walk()) {
        return allocators_explain_no_walk(err);
    }
    struct error cause;
    enum walk_outcome outcome = listing_walk_serving(heap, &cause);
    if (outcome == WALK_DONE) {
        return true;
    }
    if (outcome == WALK_ABSENT) {
        error_set(&cause, ERROR_UNSUPPORTED, "it is unused, or has an unknown layout");
    }
    error_set(err, cause.code, "the heap of %s cannot be read: %s", allocator->name, cause.message);
    return error_hint(err, "maps and threads work with any allocator");
}

bool heap_load(struct heap *heap, struct image *image, struct error *err)
{
    heap_open(heap, image, allocator_active()->name);
    if (!list_serving(heap, err) || !listing_complete(heap, err)) {
        return false;
    }
    listing_note_unlisted(heap);
    return true;
}

static void set_live_pid(pid_t live_pid)
{
    engine.live_pid = live_pid;
    /* The main thread may have ended, and its folder is then empty. */
    struct process process;
    struct error ignored;
    pid_t tid =
        live_pid != 0 && process_find(live_pid, &process, &ignored) ? process.live_tid : live_pid;
    snprintf(engine.folder, sizeof engine.folder, "/proc/%d/task/%d", live_pid, tid);
}

void engine_open_kernel_only(pid_t live_pid, const struct error *cause)
{
    engine.source = NULL;
    engine.image = NULL;
    engine.agent_code = 0;
    set_live_pid(live_pid);
    allocators_give_up(cause);
}

bool engine_open(struct source *source, pid_t live_pid, struct image *image, struct error *err)
{
    engine.source = source;
    engine.image = NULL;
    set_live_pid(live_pid);
    cache_open(source);
    for (size_t i = 0; i < source->threads.list.count; i++) {
        struct host_thread *thread = &source->threads.list.items[i];
        uint64_t thread_register = cpu_thread_pointer(&thread->registers);
        thread->seized = thread->position == POSITION_EXACT;
        if (thread->pointer == 0 && thread->seized && thread_register != 0) {
            thread->pointer = tls_block_of(thread_register);
        }
    }
    *image = (struct image){.program_headers = source->program_headers,
                            .missing_anonymous_bytes = source->missing_anonymous_bytes};
    buffer_append(&image->notes, buffer_text(&source->notes), source->notes.size);
    if (!image_read(image, &source->threads, err)) {
        return false;
    }
    source->threads.tls_bytes = image_sum_tls(image);
    if (!agent_traces_find(image, &source->threads, &engine.agent_code)) {
        return error_no_memory(err);
    }
    engine.image = image;
    allocators_identify(image);
    return true;
}
