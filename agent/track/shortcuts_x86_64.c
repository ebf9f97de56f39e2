#include "agent/track/shortcuts.h"

#include "agent/track/unwind_rules.h"

enum {
    RECENT_BITS = 12,
    STEP_CAPACITY = 1 << 18,
    /* Places below FIRST_PLACE have a meaning of their own. */
    PLACE_UNKNOWN = 0,
    PLACE_NONE = 1,
    FIRST_PLACE = 2
};

/* From a frame to its caller's. */
struct step {
    uint64_t return_address;
    uint32_t frame_bytes; /* 0: by the frame pointer */
    uint32_t saved_fp;    /* how far below the caller's sp, or 0 */
};

/* Pages cost nothing until they are written. */
static struct shortcuts {
    _Atomic uint32_t recent[1 << RECENT_BITS];     /* a site, by the hash of a pc and an sp */
    _Atomic uint32_t places[STACK_TABLE_CAPACITY]; /* of each site's steps */
    _Atomic uint64_t step_count;
    /* A site's first has only its own pc, and one of zeros ends them. */
    struct step steps[STEP_CAPACITY];
} * shortcuts;

bool shortcuts_open(void)
{
    shortcuts = memory_alloc(sizeof *shortcuts);
    return shortcuts != NULL;
}

void shortcuts_close(void)
{
    memory_free(shortcuts);
    shortcuts = NULL;
}

static _Atomic uint32_t *recent_of(const uint64_t *saved)
{
    return &shortcuts->recent[unwind_hash((uintptr_t)saved << 12, saved[1]) >> (64 - RECENT_BITS)];
}

static bool is_possible(void)
{
    return !runtimes_are_present && !unwind_follows_frame_pointers;
}

uint32_t shortcuts_find(const void *frame, const struct range *readable)
{
    const uint64_t *saved = frame;
    uint64_t sp = (uintptr_t)(saved + 2);
    uint64_t fp = saved[0];
    uint64_t end = readable->end;
    uint32_t id = atomic_load_explicit(recent_of(saved), memory_order_acquire);
    if (id == 0 || sp < readable->start || !is_possible()) {
        return 0;
    }
    const struct step *step =
        &shortcuts->steps[atomic_load_explicit(&shortcuts->places[id], memory_order_acquire)];
    if (step->return_address != saved[1]) {
        return 0;
    }
    for (step++; step->return_address != 0; step++) {
        if (__builtin_expect(step->frame_bytes != 0, 1)) {
            sp += step->frame_bytes;
        } else if (fp >= sp && fp <= end && fp % 8 == 0) {
            sp = fp + 16;
        } else {
            return 0;
        }
        if (sp > end || peek_word(sp - 8) != step->return_address) {
            return 0;
        }
        fp = step->saved_fp != 0 ? peek_word(sp - step->saved_fp) : fp;
    }
    return id;
}

/* Its kind is RULE_ASK unless it is in the cache. */
static union rule known_rule(uint64_t pc)
{
    _Atomic uint64_t *set = unwind_set_of(pc);
    for (size_t way = 0; way < WAYS; way++) {
        union rule rule = {.bits = atomic_load_explicit(&set[way], memory_order_relaxed)};
        if (rule.is.tag == pc >> SET_BITS) {
            return rule;
        }
    }
    return (union rule){.is.kind = RULE_ASK};
}

static uint32_t write_steps(const struct site *site)
{
    uint64_t place = FIRST_PLACE + atomic_fetch_add(&shortcuts->step_count, site->depth + 1);
    if (place + site->depth >= STEP_CAPACITY) {
        return PLACE_NONE;
    }
    struct step *steps = &shortcuts->steps[place];
    steps[0].return_address = (site->frames[0] & CODE_ADDRESS_BITS) + 1;
    for (uint32_t i = 1; i < site->depth; i++) {
        union rule rule = known_rule(site->frames[i - 1] & CODE_ADDRESS_BITS);
        uint64_t return_address = (site->frames[i] & CODE_ADDRESS_BITS) + 1;
        if (rule.is.kind == RULE_FROM_SP && rule.is.size != 0 && rule.is.slots <= rule.is.size) {
            steps[i] = (struct step){return_address, rule.is.size * 8U, rule.is.slots * 8U};
        } else if (rule.is.kind == RULE_FROM_FP && !unwind_is_guess(rule)) {
            steps[i] = (struct step){return_address, 0, 16};
        } else {
            return PLACE_NONE;
        }
    }
    return (uint32_t)place;
}

void shortcuts_add(const void *frame, struct stack_table *table, uint32_t id)
{
    const struct site *site = stack_table_site(table, id);
    if (site == NULL || !site->complete || !is_possible()) {
        return;
    }
    uint32_t place = atomic_load_explicit(&shortcuts->places[id], memory_order_acquire);
    /* Many stacks come only once. */
    if (place == PLACE_UNKNOWN &&
        atomic_load_explicit(&site->allocated_blocks, memory_order_relaxed) != 0) {
        place = write_steps(site);
        atomic_store_explicit(&shortcuts->places[id], place, memory_order_release);
    }
    if (place >= FIRST_PLACE) {
        atomic_store_explicit(recent_of(frame), id, memory_order_release);
    }
}

void shortcuts_forget(void)
{
    for (size_t i = 0; shortcuts != NULL && i < COUNT_OF(shortcuts->recent); i++) {
        atomic_store_explicit(&shortcuts->recent[i], 0, memory_order_relaxed);
    }
}
