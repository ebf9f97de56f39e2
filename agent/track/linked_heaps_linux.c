#include "agent/track/linked_heaps.h"

#include <stdio.h>

#include "agent/allocators/choice.h"
#include "agent/runtime/guest.h"
#include "agent/track/allocator_hooks.h"
#include "agent/track/imports.h"
#include "agent/track/jemalloc_exits.h"
#include "agent/track/page_hooks.h"
#include "agent/track/sampler.h"
#include "common/os/proc.h"
#include "common/units.h"

enum {
    /* What a block may cost beyond its size, in the allocator and in our tables. */
    BLOCK_OVERHEAD_BYTES = 96
};

#define NOTABLE_GROWTH_BYTES (32 * MIB)

/* In the order of copies_get(). */
static struct heap {
    struct allocator_hooks hooks;
    bool is_taken_up;
    bool is_awaited; /* it had not answered yet, so it is taken up again */
    bool has_pages;  /* recorded */
    bool is_late;
    uint64_t since_ms;
} heaps[MAX_COPIES];

static struct definition malloc_definition;
/* Whether malloc() is neither the C library's nor a known allocator's. */
static bool is_malloc_unknown;
static bool leaves_out_mappings;
static uint64_t anonymous_at_start_bytes;

static enum heap_record record_of(const struct heap *heap)
{
    if (heap->hooks.is_installed) {
        return RECORD_BLOCKS;
    }
    return heap->has_pages ? RECORD_PAGES : RECORD_NOTHING;
}

/* A copy that cannot be asked is assumed to serve malloc() if its module defines it. */
static bool serves_malloc(const struct copy *copy)
{
    return copy->serves_malloc || copy->is_serving_unexported ||
           (copy->is_with_malloc && copy->state != COPY_CALLABLE);
}

static void take_up(struct heap *heap, const struct copy *copy, bool is_late)
{
    struct error failure;
    heap->hooks.copy = copy;
    heap->hooks.serves_malloc = serves_malloc(copy);
    heap->is_taken_up = true;
    heap->has_pages = false;
    heap->is_late = is_late;
    heap->since_ms = is_late ? (uint64_t)sampler_now() * SAMPLER_TICK_MS : 0;
    heap->is_awaited = copy->state == COPY_FOUND;
    if (heap->is_awaited) {
        heap->hooks.obstacle = "it did not answer";
        return;
    }
    bool may_record_pages = page_hooks_note_allocator(copy->range);
    leaves_out_mappings = leaves_out_mappings || !may_record_pages;
    /* Its blocks could count twice, and jemalloc_exits.h could not guard its free(). */
    if (is_malloc_unknown) {
        heap->hooks.obstacle = "the process's own malloc() may hand its calls on to it";
    } else if (!heap->hooks.is_installed) {
        allocator_hooks_install(&heap->hooks);
    }
    heap->has_pages =
        !heap->hooks.is_installed && may_record_pages && page_hooks_watch(copy->range, &failure);
}

/* Returns what is recorded of the one that serves malloc(). */
static enum heap_record take_up_new(bool is_late)
{
    enum heap_record record = RECORD_IMPORTS;
    const struct copy *copy = NULL;
    for (size_t i = 0; (copy = copies_get(i)) != NULL; i++) {
        if (copy->state == COPY_GONE || (serves_malloc(copy) && !malloc_definition.is_in_program)) {
            heaps[i].is_taken_up = false;
            continue;
        }
        if (!heaps[i].is_taken_up || heaps[i].is_awaited) {
            take_up(&heaps[i], copy, is_late);
        }
        record = serves_malloc(copy) ? record_of(&heaps[i]) : record;
    }
    return record;
}

static bool knows_malloc(void)
{
    for (size_t i = 0; copies_get(i) != NULL; i++) {
        if (serves_malloc(copies_get(i))) {
            return true;
        }
    }
    struct range libc = imports_find_definition("__libc_current_sigrtmin").module;
    return range_holds(libc, malloc_definition.address);
}

/* A thread of the host must not be made to open a file. */
static uint64_t read_anonymous_bytes(void)
{
    struct buffer status = {0};
    uint64_t bytes = guest_is_current() && proc_read(&status, PROC_SELF "/status")
                         ? proc_number(status.data, "RssAnon")
                         : FIGURE_UNKNOWN;
    buffer_free(&status);
    return bytes;
}

enum heap_record linked_heaps_begin(void)
{
    struct error failure;
    malloc_definition = imports_find_definition("malloc");
    is_malloc_unknown = !knows_malloc();
    bool hides_calls = is_malloc_unknown && malloc_definition.is_in_program;
    leaves_out_mappings = hides_calls && !page_hooks_note_allocator(malloc_definition.module);
    if (hides_calls && !leaves_out_mappings) {
        page_hooks_watch(malloc_definition.module, &failure);
    }
    enum heap_record record = take_up_new(false);
    anonymous_at_start_bytes = read_anonymous_bytes();
    return record;
}

bool linked_heaps_end(struct error *err)
{
    bool ok = page_hooks_remove(err);
    for (struct heap *heap = heaps; heap < heaps + MAX_COPIES; heap++) {
        heap->is_taken_up = false;
        ok = allocator_hooks_remove(&heap->hooks, err) && ok;
    }
    return ok;
}

static void put_notes(const struct heap *heap, json_t *result)
{
    const struct copy *copy = heap->hooks.copy;
    const char *name = copy->kind->signature->allocator;
    enum heap_record record = record_of(heap);
    if (record == RECORD_PAGES) {
        json_put_note(result,
                      "the blocks of %s in %s cannot be seen, since %s; the pages that it takes "
                      "from the system count as mmap, which shows who makes it grow, but not who "
                      "fills the pages that it already has",
                      name, copy->allocator.module, heap->hooks.obstacle);
    } else if (record == RECORD_NOTHING) {
        json_put_note(result, "the heap of %s in %s cannot be seen, since %s", name,
                      copy->allocator.module, heap->hooks.obstacle);
    }
    if (record == RECORD_PAGES && copy->kind == &kind_mimalloc) {
        json_put_note_once(result, "mimalloc can fill an arena of 1 GiB without a call; start the "
                                   "process with MIMALLOC_ARENA_EAGER_COMMIT=0 to see each step");
    }
    if (record != RECORD_NOTHING && heap->is_late) {
        json_put_note(result,
                      "%s in %s was found during the profile, and what it allocated in the first "
                      "%s is not recorded",
                      name, copy->allocator.module, units_time((double)heap->since_ms).text);
    }
}

void linked_heaps_poll(void)
{
    allocator_refresh(true);
    take_up_new(true);
}

void linked_heaps_describe(json_t *result)
{
    static const char *const names[] = {
        [RECORD_BLOCKS] = "blocks", [RECORD_PAGES] = "pages", [RECORD_NOTHING] = "nothing"};
    take_up_new(true);
    if (is_malloc_unknown && malloc_definition.is_in_program) {
        json_put_note(result, "the allocator is linked into the program, so the program's own "
                              "calls bypass the hooks: only its libraries' are seen, and a block "
                              "that the program frees may still count as live");
    }
    if (leaves_out_mappings) {
        json_put_note(result, "the mappings that a module with an allocator in it makes are not "
                              "recorded: with this C library, taking their stacks could deadlock");
    }
    for (const struct heap *heap = heaps; heap < heaps + MAX_COPIES; heap++) {
        if (heap->is_taken_up) {
            json_t *item = json_push_object_to(result, "linked_heaps");
            json_put_text(item, "allocator", heap->hooks.copy->kind->signature->allocator);
            json_put_text(item, "module", heap->hooks.copy->allocator.module);
            json_put_text(item, "recorded", names[record_of(heap)]);
            json_put_figure(item, "since_ms", heap->since_ms);
            put_notes(heap, result);
        }
    }
}

void linked_heaps_note_growth(json_t *result)
{
    uint64_t now = read_anonymous_bytes();
    if (now == FIGURE_UNKNOWN || anonymous_at_start_bytes == FIGURE_UNKNOWN ||
        now < anonymous_at_start_bytes) {
        return;
    }
    uint64_t grown = now - anonymous_at_start_bytes;
    uint64_t live =
        json_get_figure(result, "live_bytes") + json_get_figure(result, "mmap_live_bytes");
    uint64_t overhead = json_get_figure(result, "live_blocks") * BLOCK_OVERHEAD_BYTES;
    if (grown > 2 * live + overhead + NOTABLE_GROWTH_BYTES) {
        json_put_note(result,
                      "resident anonymous memory has grown by %s during the profile, and the live "
                      "sites have %s; the rest is in a heap that the profile cannot see, was "
                      "allocated earlier, or is free memory that an allocator keeps",
                      units_bytes(grown).text, units_bytes(live).text);
    }
}

bool linked_heaps_records_blocks_of(uint64_t code)
{
    for (const struct heap *heap = heaps; heap < heaps + MAX_COPIES; heap++) {
        if (heap->hooks.is_installed && range_holds(heap->hooks.copy->range, code)) {
            return true;
        }
    }
    return false;
}

void linked_heaps_after_fork(void)
{
    jemalloc_exits_after_fork();
    anonymous_at_start_bytes = FIGURE_UNKNOWN;
}
