/* Rebuilds /proc/PID/maps from a core, and works out what the core lacks.
 *
 * The kernel writes a header for every mapping, and leaves out the bytes of those that were never
 * written to, are filtered, or are marked MADV_DONTDUMP; nothing tells which. gdb leaves such a
 * mapping out altogether, unless it is of a file, which NT_FILE then lists.
 */
#include <inttypes.h>
#include <string.h>

#include "cli/sources/core_linux.h"
#include "common/heap/catalog.h"
#include "common/units.h"

#define PARTIAL_NOTE COVERAGE_NOTE "partial: "
/* The kernel puts the program break at most this far above the program's end. */
#define MAX_BYTES_TO_BREAK (GIB + 32 * MIB)

struct core_mapping *core_find_mapping(const struct core *core, uint64_t address)
{
    size_t rank = ARRAY_RANK(&core->mappings, address);
    return rank > 0 && address < core->mappings.items[rank - 1].map.end
               ? &core->mappings.items[rank - 1]
               : NULL;
}

/* The engine only compares inodes, to tell one file from the next. */
static uint64_t inode_for(const char *path)
{
    uint64_t hash = 0;
    for (; *path != '\0'; path++) {
        hash = hash * 1099511628211 + (unsigned char)*path;
    }
    return hash | 1;
}

static void name_after(struct mapping *mapping, const struct mapping *file)
{
    mapping->path = file->path;
    mapping->offset = file->offset;
    mapping->inode = inode_for(file->path);
    /* A core does not say which mappings are shared, but memory of such a name is made to be. */
    struct mapping as_shared = *mapping;
    as_shared.shared = true;
    mapping->shared = mapping_is_shared_memory(&as_shared) &&
                      strcmp(file->path, "/dev/zero") != 0 &&
                      strstr(file->path, "hugepage") == NULL;
}

bool core_join_mappings(struct core *core, struct error *err)
{
    ARRAY_SORT(&core->mappings, array_compare_keys);
    size_t with_header = core->mappings.count;
    for (size_t i = 0; i < core->files.count; i++) {
        const struct mapping *file = &core->files.items[i];
        size_t rank = array_rank(core->mappings.items, with_header, sizeof *core->mappings.items,
                                 file->start);
        if (rank > 0 && core->mappings.items[rank - 1].map.start == file->start) {
            name_after(&core->mappings.items[rank - 1].map, file);
            continue;
        }
        struct core_mapping mapping = {.map = *file, .fd = -1};
        mapping.map.readable = true;
        name_after(&mapping.map, file);
        if (!ARRAY_PUSH(&core->mappings, mapping)) {
            return error_no_memory(err);
        }
    }
    ARRAY_SORT(&core->mappings, array_compare_keys);
    for (size_t i = 1; i < core->mappings.count; i++) {
        if (core->mappings.items[i].map.start < core->mappings.items[i - 1].map.end) {
            return error_set(err, ERROR_BAD_FILE,
                             "%.200s is damaged: two of its mappings overlap at 0x%" PRIx64,
                             core->path, core->mappings.items[i].map.start);
        }
    }
    return true;
}

static bool is_nameless(const struct core *core, const struct core_mapping *mapping)
{
    return mapping != NULL && mapping < core->mappings.items + core->mappings.count &&
           mapping->map.path[0] == '\0';
}

static bool continues_heap(const struct core *core, const struct mapping *heap,
                           const struct mapping *next)
{
    /* An arena's heap or a runtime's starts at a round address. */
    return next->start == heap->end || (core->is_from_gdb && next->writable &&
                                        next->start - heap->end < GIB && next->start % MIB != 0);
}

/* Nothing records the program break, but nothing else is put so near behind the program. */
static void name_heap(struct core *core)
{
    struct core_mapping *mapping = core_find_mapping(core, core->program.end - 1);
    if (mapping == NULL) {
        return;
    }
    bool follows_data = is_nameless(core, mapping) &&
                        mapping->map.end > align_up(core->program.end, core->page_bytes);
    mapping += follows_data ? 0 : 1;
    if (!is_nameless(core, mapping) || !mapping->map.writable ||
        mapping->map.start > core->program.end + MAX_BYTES_TO_BREAK) {
        return;
    }
    do {
        mapping++->map.path = "[heap]";
    } while (is_nameless(core, mapping) && continues_heap(core, &mapping[-1].map, &mapping->map));
}

static bool add_absent(struct core *core, struct range range, const char *path)
{
    struct core_mapping absent = {.map = {.start = range.start,
                                          .end = range.end,
                                          .path = path,
                                          .readable = true,
                                          .writable = true},
                                  .fd = -1};
    return range.start >= range.end || ARRAY_PUSH(&core->mappings, absent);
}

/* What gdb has left out shows only where no gap can be: in the heap and in a module's data. */
static bool fill_gaps(struct core *core)
{
    bool ok = true;
    for (size_t i = 1, count = core->mappings.count; ok && i < count; i++) {
        struct core_mapping below = core->mappings.items[i - 1];
        struct mapping above = core->mappings.items[i].map;
        bool is_heap = strcmp(below.map.path, "[heap]") == 0 && strcmp(above.path, "[heap]") == 0;
        uint64_t end = is_heap ? above.start : min_u64(above.start, below.data_end);
        ok = add_absent(core, (struct range){below.map.end, end}, is_heap ? "[heap]" : "");
    }
    ARRAY_SORT(&core->mappings, array_compare_keys);
    return ok;
}

static void name_kernel_mappings(struct core *core)
{
    struct core_mapping *stack = core_find_mapping(core, core->stack_address);
    if (is_nameless(core, stack)) {
        stack->map.path = "[stack]";
    }
    struct core_mapping *mapping = core_find_mapping(core, core->vdso_address);
    if (!is_nameless(core, mapping)) {
        return;
    }
    mapping->map.path = "[vdso]";
    while (!core->is_from_gdb &&
           is_nameless(core, mapping = core_find_mapping(core, mapping->map.start - 1)) &&
           mapping->map.readable && !mapping->map.writable) {
        mapping->map.path = "[vvar]";
    }
}

struct range core_missing_part(const struct core_mapping *mapping)
{
    const struct mapping *map = &mapping->map;
    bool has_rest = mapping->fd >= 0 || mapping->is_unwritten;
    return (struct range){map->start + mapping->stored_bytes,
                          has_rest ? map->start + mapping->stated_bytes : map->end};
}

/* Whether the process could have kept pointers in it. */
static bool may_hold_roots(const struct core_mapping *mapping)
{
    const struct mapping *map = &mapping->map;
    if (map->shared) {
        return map->writable || !mapping->has_header;
    }
    return map->writable && (mapping_is_anonymous(map) || mapping->is_in_module);
}

static void note_missing(struct core *core)
{
    uint64_t left_out_bytes = 0;
    size_t count = 0;
    uint64_t first = 0;
    for (size_t i = 0; i < core->mappings.count; i++) {
        const struct core_mapping *mapping = &core->mappings.items[i];
        uint64_t bytes = mapping->map.end - mapping->map.start - mapping->stated_bytes;
        if (bytes > 0 && may_hold_roots(mapping) && !mapping->is_unwritten) {
            left_out_bytes += bytes;
            first = count++ == 0 ? mapping->map.start : first;
        }
    }
    if (core->stated_size > core->size) {
        buffer_printf(&core->lacks,
                      "the core is cut short: it has %s of %s, so the memory at the highest "
                      "addresses is missing\n",
                      units_bytes(core->size).text, units_bytes(core->stated_size).text);
    }
    if (count > 0) {
        buffer_printf(&core->source.notes,
                      PARTIAL_NOTE
                      "the core leaves out %s of writable memory in %zu mapping%s, from 0x%" PRIx64
                      " on; it was never written to, or MADV_DONTDUMP or coredump_filter excluded "
                      "it, and then blocks that only it points to show as leaks\n",
                      units_bytes(left_out_bytes).text, count, count == 1 ? "" : "s", first);
    }
}

bool core_describe_mappings(struct core *core, struct error *err)
{
    name_kernel_mappings(core);
    name_heap(core);
    if (core->is_from_gdb && !fill_gaps(core)) {
        return error_no_memory(err);
    }
    note_missing(core);
    if (core->names == NULL) {
        buffer_printf(&core->lacks,
                      "the core has no list of mapped files, which the kernel drops if it is "
                      "longer than kernel.core_file_note_size_limit\n");
    }
    for (const char *line = buffer_text(&core->lacks); *line != '\0';
         line += strcspn(line, "\n") + 1) {
        buffer_printf(&core->source.notes, PARTIAL_NOTE "%.*s\n", (int)strcspn(line, "\n"), line);
    }
    return (!core->source.notes.failed && !core->lacks.failed) || error_no_memory(err);
}
