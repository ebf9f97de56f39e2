/* Tells which blocks are free, and checks that against each page's own count.
 *
 * mimalloc takes no locks, so a thread may be in the midst of changing a page. Whatever it has
 * taken off a list, one block or a chain of them, its registers point to, and the links of a chain
 * are plain pointers. Such blocks merely pass for being in use. But a block that it is freeing may
 * head a list before its link is written, and the program's old word there may lead on into live
 * blocks. So where a list is in doubt, what its blocks point to is kept alive.
 */
#include <string.h>

#include "common/allocators/mimalloc/walk.h"
#include "common/allocators/probe.h"
#include "common/heap/dead_threads.h"
#include "common/heap/progress.h"

#define MAX_DIVIDED_PAGE_BYTES (32 * MIB) /* of a page with several blocks */

/* A read of a device or a shared file can do harm, and a list in shared memory may be changing. A
 * part that mimalloc has not committed may be unreadable. */
static bool may_read(struct mi_walk *walk, const struct mi_page *page)
{
    bool has_links = (page->lists[0] | page->lists[1] | page->lists[2]) != 0;
    const struct mapping *mapping = NULL;
    for (uint64_t at = page->range.start; at < page->range.end; at = mapping->end) {
        mapping = maps_find(&walk->image->maps, at);
        if (mapping == NULL) {
            return false;
        }
        if (mapping->readable &&
            !probe_has_memory(walk->image, at, 1, has_links ? PROBE_PRIVATE : PROBE_READABLE)) {
            walk->has_shared_page = true;
            return false;
        }
    }
    return true;
}

bool mi_add_page(struct mi_walk *walk, struct mi_page page)
{
    bool fits = page.range.start < page.range.end && range_holds(page.range, page.first_block) &&
                page.block_bytes != 0 && (page.first_block | page.block_bytes) % MI_WORD == 0 &&
                page.capacity <= page.reserved && page.reserved != 0 &&
                page.reserved <= (page.range.end - page.first_block) / page.block_bytes &&
                may_read(walk, &page);
    if (fits) {
        WALK_PUSH(walk, pages, page);
    }
    return fits;
}

/* False unless it is one of the page's blocks, and on no list so far. */
static bool mark_free(struct mi_walk *walk, const struct mi_page *page, uint64_t block)
{
    uint64_t offset = block - page->first_block;
    uint64_t number = offset / page->block_bytes;
    if (number >= page->capacity || offset % page->block_bytes != 0) {
        return false;
    }
    uint64_t *word = &walk->free_bits.items[page->first_word + number / 64];
    uint64_t bit = UINT64_C(1) << number % 64;
    bool is_new = (*word & bit) == 0;
    *word |= bit;
    return is_new;
}

static bool read_lists(struct mi_walk *walk, const struct mi_page *page)
{
    uint64_t lengths[MI_FREE_LISTS] = {0};
    bool is_sound = true;
    for (size_t i = 0; i < MI_FREE_LISTS; i++) {
        uint64_t block = page->lists[i];
        for (; block != 0 && mark_free(walk, page, block); block = peek_word(block)) {
            lengths[i]++;
        }
        is_sound = is_sound && block == 0;
    }
    return is_sound && lengths[0] + lengths[1] + page->used == page->capacity;
}

/* In version 2, the first block that another thread frees in a full page goes to its heap. */
static bool read_delayed(struct mi_walk *walk, uint64_t block)
{
    for (; block != 0; block = peek_word(block)) {
        size_t rank = ARRAY_RANK(&walk->pages, block);
        if (rank == 0 || !mark_free(walk, &walk->pages.items[rank - 1], block)) {
            return false;
        }
    }
    return true;
}

static void hold_what_is_pointed_to(struct mi_walk *walk, struct mi_page *page)
{
    if (page->is_doubted || page->capacity == 1 ||
        page->range.end - page->range.start > MAX_DIVIDED_PAGE_BYTES) {
        return;
    }
    page->is_doubted = true;
    for (uint64_t number = 0; number < page->capacity; number++) {
        uint64_t block = page->first_block + number * page->block_bytes;
        bool is_free =
            (walk->free_bits.items[page->first_word + number / 64] >> number % 64 & 1) != 0;
        for (uint64_t at = block; is_free && at < block + page->block_bytes; at += MI_WORD) {
            if (peek_word(at) != 0 && maps_find(&walk->image->maps, peek_word(at)) != NULL) {
                WALK_PUSH(walk, held, peek_word(at));
            }
        }
    }
    progress_report(0, 0, 0, 1);
}

/* A list whose head is in a thread's register may be half written, and yet add up by chance. Only
 * `local_free` is written with no barrier. */
static void doubt_lists_in_hand(struct mi_walk *walk, const struct host_thread *thread)
{
    if (thread->position != POSITION_EXACT || !thread->seized ||
        cpu_syscall(&thread->registers) != -1 ||
        !range_holds(walk->module->range, cpu_pc(&thread->registers))) {
        return;
    }
    struct range words = peek_expose(&thread->registers, sizeof thread->registers);
    for (uint64_t at = words.start; at < words.end; at += MI_WORD) {
        size_t rank = ARRAY_RANK(&walk->pages, peek_word(at));
        struct mi_page *page = rank > 0 ? &walk->pages.items[rank - 1] : NULL;
        if (page != NULL && page->lists[1] == peek_word(at)) {
            walk->pages_in_hand += page->is_doubted ? 0 : 1;
            hold_what_is_pointed_to(walk, page);
        }
    }
}

static void doubt_lists(struct mi_walk *walk)
{
    for (size_t i = 0; i < walk->pages.count; i++) {
        if (walk->pages.items[i].is_unsettled) {
            hold_what_is_pointed_to(walk, &walk->pages.items[i]);
        }
    }
    for (size_t i = 0; i < walk->image->threads->list.count; i++) {
        doubt_lists_in_hand(walk, &walk->image->threads->list.items[i]);
    }
}

static void count_thread(void *count, const struct dead_thread *thread)
{
    (void)thread;
    ++*(size_t *)count;
}

/* A thread changes one page at a time. In a forked child, the parent's threads stopped anywhere. */
static bool threads_explain(const struct mi_walk *walk)
{
    size_t threads = walk->image->threads->list.count;
    if (walk->unsettled_pages > threads) {
        dead_threads_each(walk->image, count_thread, &threads);
    }
    return walk->unsettled_pages <= threads;
}

bool mi_read_free_lists(struct mi_walk *walk, struct error *err)
{
    ARRAY_SORT(&walk->pages, array_compare_keys);
    struct mi_page *pages = walk->pages.items;
    size_t words = 0;
    for (size_t i = 0; i < walk->pages.count; i++) {
        if (i > 0 && pages[i].range.start < pages[i - 1].range.end) {
            return error_set(err, ERROR_UNSUPPORTED, "two of its pages overlap");
        }
        pages[i].first_word = words;
        words += (pages[i].capacity + 63) / 64;
    }
    if (!ARRAY_RESERVE(&walk->free_bits, words + 1)) {
        return error_no_memory(err);
    }
    memset(walk->free_bits.items, 0, words * sizeof *walk->free_bits.items);
    for (size_t i = 0; i < walk->pages.count; i++) {
        pages[i].is_unsettled = !read_lists(walk, &pages[i]);
        walk->unsettled_pages += pages[i].is_unsettled ? 1 : 0;
        progress_report(0, 0, 0, 1);
    }
    if (!threads_explain(walk)) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "the free lists of %zu of its %zu pages disagree with their counts",
                         walk->unsettled_pages, walk->pages.count);
    }
    for (size_t i = 0; i < walk->delayed.count; i++) {
        if (!read_delayed(walk, walk->delayed.items[i])) {
            return error_set(err, ERROR_UNSUPPORTED,
                             "its list of blocks that other threads have freed is damaged");
        }
    }
    doubt_lists(walk);
    return !walk->out_of_memory || error_no_memory(err);
}
