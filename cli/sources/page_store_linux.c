#include "cli/sources/page_store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/memory/huge_pages.h"
#include "common/os/system.h"
#include "common/units.h"

#define MAX_DIRTY_BYTES (4 * MIB)

enum {
    LANES = 4
};

bool page_store_open(struct page_store *store, size_t memory_bytes, int file, struct error *err)
{
    store->has_file = file >= 0;
    store->file = file;
    void *memory = mmap(NULL, memory_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        return error_no_memory(err);
    }
    store->memory = memory;
    store->memory_bytes = memory_bytes;
    huge_pages_advise(memory, memory_bytes, false);
    return true;
}

/* Both steps can be undone, so a change in one word always shows. */
static uint64_t mix(uint64_t state, uint64_t word)
{
    state = (state ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    state = (state ^ state >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return state ^ state >> 29;
}

static uint64_t hash_page(const char *bytes)
{
    uint64_t lanes[LANES] = {1, 2, 3, 4};
    uint64_t words[LANES];
    for (size_t at = 0, page = system_page_size(); at < page; at += sizeof words) {
        memcpy(words, bytes + at, sizeof words);
        for (size_t i = 0; i < LANES; i++) {
            lanes[i] = mix(lanes[i], words[i]);
        }
    }
    uint64_t hash = 0;
    for (size_t i = 0; i < LANES; i++) {
        hash = mix(hash, lanes[i]);
    }
    return hash;
}

bool page_store_draft(struct page_store *store, uint64_t address, const char *bytes, size_t size,
                      struct error *err)
{
    uint64_t page = system_page_size();
    uint64_t written = store->draft.count * page;
    for (size_t at = 0; at < size; at += page) {
        if (!ARRAY_PUSH(&store->draft,
                        ((struct drafted_page){address + at, hash_page(bytes + at)}))) {
            return error_no_memory(err);
        }
    }
    /* Dirty pages count against a memory limit, and cannot be reclaimed at once. */
    bool is_due = (written + size) / MAX_DIRTY_BYTES > written / MAX_DIRTY_BYTES;
    if (!system_write_all(store->file, bytes, size) || (is_due && fdatasync(store->file) != 0)) {
        error_errno(err, ERROR_FAILED, "cannot write the process's memory to a temporary file");
        return error_hint(err, "set TMPDIR to a folder on a disk with more room");
    }
    if (is_due) {
        posix_fadvise(store->file, 0, 0, POSIX_FADV_DONTNEED);
    }
    return true;
}

static bool find_slot(struct page_store *store, struct stored_page *stored, const char *bytes)
{
    uint64_t page = system_page_size();
    size_t rank = ARRAY_RANK(&store->draft, stored->address);
    const struct drafted_page *drafted = rank > 0 ? &store->draft.items[rank - 1] : NULL;
    if (drafted != NULL && drafted->address == stored->address &&
        drafted->hash == hash_page(bytes)) {
        stored->slot = rank - 1;
        return true;
    }
    if (store->memory_bytes - store->used_bytes < page) {
        return false;
    }
    stored->slot = store->draft.count + store->used_bytes / page;
    memcpy(store->memory + store->used_bytes, bytes, page);
    store->used_bytes += page;
    return true;
}

bool page_store_add(struct page_store *store, uint64_t address, const char *bytes, size_t size,
                    struct error *err)
{
    for (size_t at = 0; at < size; at += system_page_size()) {
        struct stored_page stored = {.address = address + at};
        if (!find_slot(store, &stored, bytes + at)) {
            error_set(err, ERROR_NO_MEMORY,
                      "the process wrote to more memory while it was copied than the %s that we "
                      "may hold",
                      units_bytes(store->memory_bytes).text);
            return error_hint(err, "try when it writes less, or raise the memory limit");
        }
        if (!ARRAY_PUSH(&store->pages, stored)) {
            return error_no_memory(err);
        }
    }
    return true;
}

void page_store_rewind(struct page_store *store)
{
    store->pages.count = 0;
    store->used_bytes = 0;
}

void page_store_find(const struct page_store *store, uint64_t start, size_t count,
                     unsigned char *found)
{
    uint64_t page = system_page_size();
    memset(found, 0, count);
    for (size_t rank = ARRAY_RANK(&store->pages, start + count * page - 1);
         rank > 0 && store->pages.items[rank - 1].address >= start; rank--) {
        found[(store->pages.items[rank - 1].address - start) / page] = 1;
    }
}

/* Counts the pages from `first` on that are adjacent both in the process and in the store. */
static size_t count_run(const struct page_store *store, size_t first, size_t max_pages)
{
    const struct stored_page *pages = &store->pages.items[first];
    size_t count = 1;
    while (count < max_pages && first + count < store->pages.count &&
           pages[count].address == pages->address + count * system_page_size() &&
           pages[count].slot == pages->slot + count && pages[count].slot != store->draft.count) {
        count++;
    }
    return count;
}

static size_t read_run(const struct page_store *store, uint64_t address, char *out, size_t size)
{
    uint64_t page = system_page_size();
    uint64_t offset = address % page;
    size_t rank = ARRAY_RANK(&store->pages, address);
    if (rank == 0 || store->pages.items[rank - 1].address != address - offset) {
        return 0;
    }
    uint64_t slot = store->pages.items[rank - 1].slot;
    size_t count = count_run(store, rank - 1, align_up(offset + size, page) / page);
    size = min_u64(size, count * page - offset);
    if (slot < store->draft.count) {
        ssize_t got = pread(store->file, out, size, (off_t)(slot * page + offset));
        return got > 0 ? (size_t)got : 0;
    }
    memcpy(out, store->memory + (slot - store->draft.count) * page + offset, size);
    return size;
}

size_t page_store_read(const struct page_store *store, uint64_t address, char *out, size_t size)
{
    size_t done = 0;
    for (size_t got = 1; got > 0 && done < size; done += got) {
        got = read_run(store, address + done, out + done, size - done);
    }
    return done;
}

void page_store_discard(struct page_store *store)
{
    store->is_discarded = true;
    madvise(store->memory, store->memory_bytes, MADV_DONTNEED);
}

void page_store_close(struct page_store *store)
{
    if (store->memory != NULL) {
        munmap(store->memory, store->memory_bytes);
    }
    if (store->has_file) {
        close(store->file);
    }
    ARRAY_FREE(&store->pages);
    ARRAY_FREE(&store->draft);
}
