#include "cli/client/core.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/sources/core_linux.h"
#include "cli/symbols/places.h"
#include "common/text.h"
#include "common/units.h"
#include "protocol/json.h"

static struct core *core_of(struct source *source)
{
    return (struct core *)((char *)source - offsetof(struct core, source));
}

/* Reads as far as the bytes come from one place. */
static size_t read_piece(const struct core *core, uint64_t address, char *out, size_t size)
{
    const struct core_mapping *mapping = core_find_mapping(core, address);
    if (mapping == NULL || range_holds(core_missing_part(mapping), address)) {
        return 0;
    }
    uint64_t at = address - mapping->map.start;
    if (at < mapping->stored_bytes) {
        ssize_t got = pread(core->fd, out, min_u64(size, mapping->stored_bytes - at),
                            (off_t)(mapping->core_offset + at));
        return got > 0 ? (size_t)got : 0;
    }
    size = min_u64(size, mapping->map.end - address);
    if (mapping->is_unwritten) {
        memset(out, 0, size);
        return size;
    }
    ssize_t got = pread(mapping->fd, out, size, (off_t)(mapping->map.offset + at));
    if (got <= 0) {
        return 0;
    }
    /* A file's last page is filled up with zeros. */
    size_t whole = min_u64(size, align_up(address + (size_t)got, core->page_bytes) - address);
    memset(out + got, 0, whole - (size_t)got);
    return whole;
}

size_t core_read(const struct core *core, uint64_t address, void *out, size_t size)
{
    size_t done = 0;
    for (size_t got = 1; done < size && got > 0; done += got) {
        got = read_piece(core, address + done, (char *)out + done, size - done);
    }
    return done;
}

static size_t read_memory(struct source *self, uint64_t address, void *out, size_t size)
{
    struct core *core = core_of(self);
    size_t done = core_read(core, address, out, size);
    const struct core_mapping *mapping = done == 0 ? core_find_mapping(core, address) : NULL;
    if (mapping != NULL && mapping->map.writable && mapping_is_anonymous(&mapping->map)) {
        core->missed_address = address;
    }
    return done;
}

/* Returns the core's first run of data from `offset` on. Where the file system cannot tell data
 * from holes, the whole rest counts as data. */
static struct range find_data(struct core *core, uint64_t offset)
{
    if (range_holds((struct range){core->hole_start, core->data_run.end}, offset)) {
        return core->data_run;
    }
    off_t start = lseek(core->fd, (off_t)offset, SEEK_DATA);
    off_t end = start >= 0 ? lseek(core->fd, start, SEEK_HOLE) : -1;
    core->hole_start = offset;
    core->data_run = (struct range){(uint64_t)start, (uint64_t)end};
    if (end <= start) {
        core->data_run = (struct range){errno == ENXIO ? core->size : offset, UINT64_MAX};
    }
    return core->data_run;
}

static bool is_filled(struct core *core, const struct core_mapping *mapping, uint64_t address)
{
    uint64_t at = address - mapping->map.start;
    if (at >= mapping->stored_bytes) {
        return at >= mapping->stated_bytes && at < mapping->file_bytes;
    }
    uint64_t offset = mapping->core_offset + at;
    return find_data(core, offset).start < offset + core->page_bytes;
}

static void find_filled(struct source *self, uint64_t start, size_t count, unsigned char *filled)
{
    struct core *core = core_of(self);
    const struct core_mapping *mapping = NULL;
    for (size_t i = 0; i < count; i++) {
        uint64_t address = start + i * core->page_bytes;
        if (mapping == NULL || address >= mapping->map.end) {
            mapping = core_find_mapping(core, address);
        }
        filled[i] = mapping != NULL && is_filled(core, mapping, address);
    }
}

static uint64_t skip_empty(struct source *self, uint64_t start)
{
    struct core *core = core_of(self);
    const struct core_mapping *mapping = core_find_mapping(core, start);
    if (mapping == NULL) {
        size_t next = ARRAY_RANK(&core->mappings, start);
        return next < core->mappings.count ? core->mappings.items[next].map.start
                                           : max_u64(start, CORE_ADDRESS_LIMIT);
    }
    uint64_t at = start - mapping->map.start;
    if (at >= mapping->stored_bytes) {
        return at < mapping->file_bytes ? start : mapping->map.end;
    }
    uint64_t data = find_data(core, mapping->core_offset + at).start;
    at = max_u64(data, mapping->core_offset + at) - mapping->core_offset;
    return mapping->map.start + align_down(min_u64(at, mapping->stored_bytes), core->page_bytes);
}

/* The core serves the next command too. */
static void close_source(struct source *self)
{
    (void)self;
}

static struct source *open_source(struct source_target *self, enum source_need need, bool force,
                                  struct error *err)
{
    (void)force;
    struct core *core = (struct core *)self;
    struct maps *maps = &core->source.maps;
    maps->list.count = 0;
    core->need = need;
    for (size_t i = 0; i < core->mappings.count; i++) {
        if (!ARRAY_PUSH(&maps->list, core->mappings.items[i].map)) {
            error_no_memory(err);
            return NULL;
        }
    }
    return &core->source;
}

static void conclude(struct source_target *self, void *result)
{
    struct core *core = (struct core *)self;
    json_put_text(result, "core", core->path);
    /* The source's notes are about the heap, and a list of threads drops them. */
    char *cursor = core->need == SOURCE_NEEDS_THREADS ? core->lacks.data : NULL;
    for (const char *line = NULL; cursor != NULL && (line = text_next_line(&cursor)) != NULL;) {
        json_put_note(result, "%s", line);
    }
    uint64_t leaked = json_get_figure(result, "leaked_blocks");
    if (core->is_from_gdb && leaked != 0 && leaked != FIGURE_UNKNOWN) {
        json_put_note(result,
                      "gcore leaves out memory marked MADV_DONTDUMP without a trace; if the "
                      "program has any, blocks that only it points to show as leaks");
    }
}

/* To the engine, memory that is missing looks like damage or like an unknown allocator. */
static void explain(struct source_target *self, struct error *err)
{
    const struct core *core = (struct core *)self;
    struct error cause = *err;
    if (cause.code != ERROR_CORRUPT_HEAP && cause.code != ERROR_UNSUPPORTED) {
        return;
    }
    const struct core_mapping *stack = core_find_mapping(core, core->stack_address);
    if (stack == NULL || stack->stated_bytes == 0) {
        error_set(err, ERROR_UNSUPPORTED,
                  "%.200s has none of the process's own memory, and so no heap", core->path);
        error_hint(err, "set bit 0 in /proc/PID/coredump_filter for the next core");
    } else if (core->stated_size > core->size) {
        error_set(
            err, ERROR_BAD_FILE,
            "%.200s is cut short: it has %s of %s, and lacks a part of the heap or of libc's data",
            core->path, units_bytes(core->size).text, units_bytes(core->stated_size).text);
        error_hint(err, "maps and threads give what is left; for the next core, raise ulimit -c or "
                        "systemd-coredump's ExternalSizeMax");
    } else if (cause.code == ERROR_CORRUPT_HEAP && core->missed_address != 0) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the core file lacks a part of the heap at 0x%" PRIx64
                  "; the program may have marked it MADV_DONTDUMP",
                  core->missed_address);
    } else if (cause.code == ERROR_UNSUPPORTED && core->lacking_file_count > 0) {
        error_hint(err,
                   "the cause may be that these files were not found: %.200s; give --exe FILE or "
                   "--sysroot DIR",
                   buffer_text(&core->lacking_files));
    }
}

static void free_core(struct source_target *self)
{
    struct core *core = (struct core *)self;
    places_name_program(NULL);
    for (size_t i = 0; i < core->module_fds.count; i++) {
        close(core->module_fds.items[i]);
    }
    if (core->fd >= 0) {
        close(core->fd);
    }
    ARRAY_FREE(&core->module_fds);
    ARRAY_FREE(&core->mappings);
    ARRAY_FREE(&core->files);
    ARRAY_FREE(&core->source.threads.list);
    maps_free(&core->source.maps);
    buffer_free(&core->source.notes);
    buffer_free(&core->lacks);
    buffer_free(&core->lacking_files);
    memory_free(core->names);
    memory_free(core);
}

static bool load(struct core *core, struct error *err)
{
    struct stat file;
    core->fd = core_unpack(core->path, err);
    if (core->fd < 0) {
        return false;
    }
    if (fstat(core->fd, &file) != 0) {
        return error_errno(err, ERROR_IO, "cannot read %.200s", core->path);
    }
    core->size = (uint64_t)file.st_size;
    return core_read_headers(core, err) && core_join_mappings(core, err) &&
           core_find_modules(core, err) && core_describe_mappings(core, err);
}

struct source_target *core_open(const char *path, struct error *err)
{
    struct core *core = memory_alloc(sizeof *core);
    if (core == NULL) {
        error_no_memory(err);
        return NULL;
    }
    core->path = path;
    core->target = (struct source_target){
        .open = open_source, .conclude = conclude, .explain = explain, .free = free_core};
    core->source = (struct source){.read = read_memory,
                                   .find_filled = find_filled,
                                   .skip_empty = skip_empty,
                                   .close = close_source};
    if (!load(core, err)) {
        free_core(&core->target);
        return NULL;
    }
    core->target.pid = core->source.threads.pid;
    return &core->target;
}
