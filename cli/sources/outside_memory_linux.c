/* It reads /proc/PID/mem, since process_vm_readv() pins the pages: that would give the copy one of
 * its own for each, and so double the process's memory.
 */
#include "cli/sources/outside_memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/os/pagemap.h"
#include "common/os/proc.h"
#include "common/os/system.h"
#include "common/text.h"
#include "common/units.h"

#define MAX_SAVED_BYTES (16 * MIB)

enum {
    BATCH_PAGES = 512
};

/* Reading a device's memory can act on it. */
static bool is_device(const struct mapping *mapping)
{
    bool is_named_so =
        text_starts_with(mapping->path, "/dev/") || text_starts_with(mapping->path, "/sys/") ||
        text_starts_with(mapping->path, "/dmabuf") ||
        text_starts_with(mapping->path, "anon_inode:") ||
        text_starts_with(mapping->path, "[vvar") || text_starts_with(mapping->path, "[vsyscall");
    struct mapping as_shared = *mapping;
    as_shared.shared = true;
    return is_named_so && !mapping_is_shared_memory(&as_shared);
}

/* To read a hole in such a file would fill it for good, even through a private mapping. */
static bool is_memory_file(const struct mapping *mapping)
{
    struct mapping as_shared = *mapping;
    as_shared.shared = true;
    return !mapping_is_anonymous(mapping) && mapping_is_shared_memory(&as_shared);
}

static bool is_left_behind(const struct mapping *mapping)
{
    return mapping->is_unforked || mapping->is_wiped_on_fork;
}

static const struct outside_files *files_for(const struct outside_memory *memory,
                                             const struct mapping *mapping)
{
    return memory->copy.memory >= 0 && !is_left_behind(mapping) ? &memory->copy : &memory->host;
}

static const char *find_saved(const struct outside_memory *memory, const struct mapping *mapping)
{
    for (size_t i = 0; is_left_behind(mapping) && i < memory->saved.count; i++) {
        if (memory->saved.items[i].start == mapping->start) {
            return memory->saved.items[i].bytes;
        }
    }
    return NULL;
}

static void add_existing(const struct outside_memory *memory, const struct mapping *mapping,
                         uint64_t start, size_t count, unsigned char *filled)
{
    size_t rank = ARRAY_RANK(&memory->views, mapping->start);
    const struct shared_view *view = rank > 0 ? &memory->views.items[rank - 1] : NULL;
    unsigned char exists[BATCH_PAGES];
    if (view == NULL || view->start != mapping->start ||
        mincore(view->pages + (start - view->start), count * system_page_size(), exists) != 0) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        filled[i] |= exists[i] & 1;
    }
}

/* Finds which of at most BATCH_PAGES pages of one mapping hold anything. It returns false if the
 * process has gone. */
static bool ask_pages(const struct outside_memory *memory, const struct mapping *mapping,
                      uint64_t start, size_t count, unsigned char *filled)
{
    if (memory->uses_store && !mapping->shared) {
        page_store_find(&memory->store, start, count, filled);
        add_existing(memory, mapping, start, count, filled);
        return !memory->store.is_discarded;
    }
    /* A clone does not copy the page tables of shared memory. */
    int pagemap = mapping->shared ? memory->host.pagemap : files_for(memory, mapping)->pagemap;
    uint64_t entries[BATCH_PAGES];
    size_t bytes = count * sizeof entries[0];
    if (pread(pagemap, entries, bytes, (off_t)(start / system_page_size() * sizeof entries[0])) !=
        (ssize_t)bytes) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        filled[i] =
            (entries[i] & PAGEMAP_PRESENT_OR_SWAPPED) != 0 && (entries[i] & PAGEMAP_GUARD) == 0;
    }
    add_existing(memory, mapping, start, count, filled);
    return true;
}

static void find_filled(struct source *self, uint64_t start, size_t count, unsigned char *filled)
{
    const struct outside_memory *memory = (struct outside_memory *)self;
    uint64_t page = system_page_size();
    for (size_t done = 0, step = 0; done < count; done += step) {
        uint64_t at = start + done * page;
        const struct mapping *mapping = maps_find(&self->maps, at);
        step = mapping != NULL
                   ? min_u64(min_u64(count - done, BATCH_PAGES), (mapping->end - at) / page)
                   : 1;
        if (mapping == NULL || is_device(mapping) ||
            !ask_pages(memory, mapping, at, step, filled + done)) {
            memset(filled + done, 0, step);
        }
    }
}

static size_t read_directly(int memory, uint64_t address, char *out, size_t size)
{
    ssize_t got = pread(memory, out, size, (off_t)address);
    return got > 0 ? (size_t)got : 0;
}

/* Pages of a memory file may exist that the process had not touched, and that no store has. */
static size_t read_existing(const struct outside_memory *memory, const struct mapping *mapping,
                            uint64_t address, char *out, size_t size)
{
    if (!memory->uses_store || mapping->shared) {
        return read_directly(files_for(memory, mapping)->memory, address, out, size);
    }
    size_t done = page_store_read(&memory->store, address, out, size);
    for (size_t got = 1; got > 0 && done < size && is_memory_file(mapping); done += got) {
        uint64_t at = address + done;
        size_t step = min_u64(size - done, align_up(at + 1, system_page_size()) - at);
        got = page_store_read(&memory->store, at, out + done, step);
        got = got > 0 ? got : read_directly(memory->host.memory, at, out + done, step);
    }
    return done;
}

/* A plain file's pages come from the page cache. A memory file that cannot be written counts too,
 * since a program may be run from one. */
static bool is_plain_file(const struct mapping *mapping)
{
    return !mapping->shared && !mapping_is_anonymous(mapping) &&
           (!is_memory_file(mapping) || !mapping->writable);
}

/* Reads at most BATCH_PAGES pages, and touches none that the process has not filled. */
static size_t read_filled(const struct outside_memory *memory, const struct mapping *mapping,
                          uint64_t address, char *out, size_t size)
{
    uint64_t page = system_page_size();
    uint64_t first = align_down(address, page);
    uint64_t end = min_u64(address + size, first + BATCH_PAGES * page);
    size_t count = (align_up(end, page) - first) / page;
    unsigned char filled[BATCH_PAGES];
    if (!ask_pages(memory, mapping, first, count, filled)) {
        return 0;
    }
    bool has_zeros = mapping_is_anonymous(mapping) || is_memory_file(mapping);
    uint64_t at = address;
    for (size_t i = 0; i < count;) {
        bool is_filled = filled[i] != 0;
        while (i < count && (filled[i] != 0) == is_filled) {
            i++;
        }
        size_t run = min_u64(first + i * page, end) - at;
        size_t got = 0;
        if (is_filled) {
            got = read_existing(memory, mapping, at, out + (at - address), run);
        } else if (is_plain_file(mapping)) {
            got = target_read_constant(memory->target, mapping, at, out + (at - address), run);
        } else if (has_zeros) {
            memset(out + (at - address), 0, run);
            got = run;
        }
        at += got;
        if (got < run) {
            break;
        }
    }
    return at - address;
}

static size_t read_mapping(const struct outside_memory *memory, const struct mapping *mapping,
                           uint64_t address, char *out, size_t size)
{
    const char *saved = find_saved(memory, mapping);
    if (saved != NULL) {
        memcpy(out, saved + (address - mapping->start), size);
        return size;
    }
    if (!mapping->readable || is_device(mapping)) {
        return 0;
    }
    return is_plain_file(mapping) && files_for(memory, mapping) == &memory->copy
               ? read_directly(memory->copy.memory, address, out, size)
               : read_filled(memory, mapping, address, out, size);
}

static size_t read_memory(struct source *self, uint64_t address, void *out, size_t size)
{
    size_t done = 0;
    for (size_t got = 1; got > 0 && done < size; done += got) {
        const struct mapping *mapping = maps_find(&self->maps, address + done);
        got = mapping != NULL ? read_mapping((struct outside_memory *)self, mapping, address + done,
                                             (char *)out + done,
                                             min_u64(size - done, mapping->end - address - done))
                              : 0;
    }
    return done;
}

static bool open_files(struct outside_files *files, const char *folder, struct error *err)
{
    char path[96];
    snprintf(path, sizeof path, "%s/mem", folder);
    files->memory = open(path, O_RDONLY | O_CLOEXEC);
    if (files->memory >= 0) {
        snprintf(path, sizeof path, "%s/pagemap", folder);
        files->pagemap = open(path, O_RDONLY | O_CLOEXEC);
    }
    return files->pagemap >= 0 || error_errno(err, ERROR_UNREACHABLE, "cannot open %s", path);
}

static void close_files(struct outside_files *files)
{
    if (files->memory >= 0) {
        close(files->memory);
    }
    if (files->pagemap >= 0) {
        close(files->pagemap);
    }
    *files = (struct outside_files){-1, -1};
}

bool outside_memory_open(struct outside_memory *memory, const struct target *target,
                         const struct maps *smaps, struct error *err)
{
    memory->source.read = read_memory;
    memory->source.find_filled = find_filled;
    const char *folder = target->folder;
    memory->target = target;
    memory->smaps = smaps;
    memory->host = memory->copy = (struct outside_files){-1, -1};
    memory->is_open = true;
    return open_files(&memory->host, folder, err) && outside_memory_refresh(memory, folder, err);
}

bool outside_memory_refresh(struct outside_memory *memory, const char *folder, struct error *err)
{
    return maps_read(&memory->source.maps, folder, "maps", err);
}

void outside_memory_save_unforked(struct outside_memory *memory)
{
    uint64_t room = MAX_SAVED_BYTES;
    for (size_t i = 0; i < memory->smaps->list.count; i++) {
        const struct mapping *mapping = &memory->smaps->list.items[i];
        size_t size = mapping->end - mapping->start;
        if (!is_left_behind(mapping) || !mapping->writable || size > room) {
            continue;
        }
        struct saved_mapping saved = {mapping->start, memory_alloc(size)};
        room -= size;
        if (saved.bytes == NULL ||
            read_memory(&memory->source, mapping->start, saved.bytes, size) != size ||
            !ARRAY_PUSH(&memory->saved, saved)) {
            memory_free(saved.bytes);
        }
    }
}

/* The flags come from smaps, which was read before the pause. */
static bool add_left_behind(struct outside_memory *memory, uint64_t *late_bytes)
{
    struct maps *maps = &memory->source.maps;
    struct maps absent = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < memory->smaps->list.count; i++) {
        const struct mapping *known = &memory->smaps->list.items[i];
        if (!is_left_behind(known) || !known->readable || is_device(known)) {
            continue;
        }
        size_t rank = ARRAY_RANK(&maps->list, known->end - 1);
        struct mapping *copied = rank > 0 ? &maps->list.items[rank - 1] : NULL;
        if (copied == NULL || copied->end <= known->start) {
            ok = ARRAY_PUSH(&absent.list, *known);
        } else if (copied->start == known->start && copied->end == known->end) {
            copied->is_wiped_on_fork = known->is_wiped_on_fork;
        } else {
            memory->source.missing_anonymous_bytes += known->anonymous_bytes;
            continue;
        }
        *late_bytes += find_saved(memory, known) == NULL ? known->rss_bytes : 0;
    }
    for (size_t i = 0; ok && i < absent.list.count; i++) {
        ok = ARRAY_PUSH(&maps->list, absent.list.items[i]);
    }
    ARRAY_SORT(&maps->list, array_compare_keys);
    maps_free(&absent);
    return ok;
}

/* Only mincore() knows of the pages that other processes have filled. It takes CAP_SYS_ADMIN to
 * open the memory, and a view of hugetlb pages would reserve some. */
static bool add_view(struct outside_memory *memory, pid_t copy, const struct mapping *mapping)
{
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, copy, mapping->start,
             mapping->end);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) {
        return false;
    }
    struct shared_view view = {mapping->start, mapping->end - mapping->start, NULL};
    view.pages = mmap(NULL, view.size, PROT_NONE, MAP_SHARED, fd, (off_t)mapping->offset);
    close(fd);
    if (view.pages != MAP_FAILED && !ARRAY_PUSH(&memory->views, view)) {
        munmap(view.pages, view.size);
        return false;
    }
    return view.pages != MAP_FAILED;
}

static void add_views(struct outside_memory *memory, pid_t copy)
{
    uint64_t unknown_bytes = 0;
    for (size_t i = 0; i < memory->source.maps.list.count; i++) {
        const struct mapping *mapping = &memory->source.maps.list.items[i];
        const struct mapping *known = maps_find(memory->smaps, mapping->start);
        if (known == NULL || !mapping->writable || !is_memory_file(mapping)) {
            continue;
        }
        bool has_view = !known->is_hugetlb && add_view(memory, copy, mapping);
        uint64_t unmapped = known->end - known->start - known->rss_bytes - known->hugetlb_bytes;
        if (mapping->shared) {
            unknown_bytes += has_view ? known->swap_bytes : unmapped;
        }
    }
    if (unknown_bytes > 0) {
        buffer_printf(&memory->source.notes,
                      "%s of shared memory that the process has not paged in was not read; a block "
                      "that only it holds appears leaked\n",
                      units_bytes(unknown_bytes).text);
    }
}

bool outside_memory_use_copy(struct outside_memory *memory, pid_t copy, struct error *err)
{
    const char *folder = memory->copy_folder;
    snprintf(memory->copy_folder, sizeof memory->copy_folder, "/proc/%d", copy);
    uint64_t late_bytes = 0;
    if (!open_files(&memory->copy, folder, err) || !outside_memory_refresh(memory, folder, err)) {
        return false;
    }
    if (!add_left_behind(memory, &late_bytes)) {
        return error_no_memory(err);
    }
    struct buffer *notes = &memory->source.notes;
    if (late_bytes > 0) {
        buffer_printf(notes,
                      "%s marked MADV_DONTFORK or MADV_WIPEONFORK was read from the running "
                      "process; a pointer that left it since the snapshot is missed\n",
                      units_bytes(late_bytes).text);
    }
    if (memory->source.missing_anonymous_bytes > 0) {
        buffer_printf(notes,
                      "%s marked MADV_DONTFORK or MADV_WIPEONFORK changed its bounds and was not "
                      "read; a block that only it holds appears leaked\n",
                      units_bytes(memory->source.missing_anonymous_bytes).text);
    }
    add_views(memory, copy);
    return true;
}

void outside_memory_use_store(struct outside_memory *memory)
{
    memory->uses_store = true;
    add_views(memory, memory->target->process.pid);
}

void outside_memory_drop_copy(struct outside_memory *memory)
{
    close_files(&memory->copy);
    memory->uses_store = false;
    for (size_t i = 0; i < memory->saved.count; i++) {
        memory_free(memory->saved.items[i].bytes);
    }
    for (size_t i = 0; i < memory->views.count; i++) {
        munmap(memory->views.items[i].pages, memory->views.items[i].size);
    }
    ARRAY_FREE(&memory->saved);
    ARRAY_FREE(&memory->views);
    buffer_free(&memory->source.notes);
    memory->source.missing_anonymous_bytes = 0;
}

void outside_memory_close(struct outside_memory *memory)
{
    if (memory->is_open) {
        outside_memory_drop_copy(memory);
        close_files(&memory->host);
        page_store_close(&memory->store);
        maps_free(&memory->source.maps);
    }
}
