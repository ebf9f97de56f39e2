/* A function saves its return address wherever it likes: gcc near the bottom of the frame, clang
 * near the top. So a frame pointer does not tell the caller's sp, only a bound for it.
 *
 * libunwind never sees the real stack here. It steps from decoy registers, and the addresses that
 * it arrives at give the frame's shape.
 */
#include <signal.h>

#include "agent/track/unwind_rules.h"
#include "common/os/cpu_aarch64.h"

enum {
    WORD = 8,
    STACK_ALIGNMENT = 16, /* and the unit of a rule's `size` */
    RECORD_BYTES = 16,    /* the caller's fp, and above it the return address */
    /* A rule's `slots`: the word with the return address, counted from one end of the frame. */
    SLOT_MASK = 0x3f,
    SLOT_FROM_TOP = 0x40,
    SLOT_IS_RECORD = 0x80,
    UNSAVED = -1,
    /* The remainders by which the decoys tell which register a frame is measured from. */
    FP_DECOY_OFFSET = 8,
    OTHER_DECOY_OFFSET = 4,
};

/* All are offsets from the register that `kind` names. */
struct shape {
    enum rule_kind kind;
    int64_t top;
    int64_t link;
    int64_t fp;
};

struct signal_frame {
    siginfo_t info;
    ucontext_t context;
};

uint64_t unwind_read_return(const ucontext_t *context)
{
    return context->uc_mcontext.regs[LINK_REGISTER];
}

/* Its address, in `context` if the frame leaves it alone; 0 if the tables call it undefined. */
static uint64_t find_saved(unw_cursor_t *cursor, int number)
{
    unw_save_loc_t place = {0};
    unw_get_save_loc(cursor, number, &place);
    return place.type == UNW_SLT_MEMORY ? place.u.addr : 0;
}

static bool measure(uint64_t address, const uint64_t *unchanged, uint64_t base, int64_t top,
                    int64_t *offset)
{
    *offset = address == (uintptr_t)unchanged ? UNSAVED : (int64_t)(address - base);
    return address == (uintptr_t)unchanged ||
           (*offset >= 0 && *offset <= top - WORD && *offset % WORD == 0);
}

/* RULE_ASK for a frame that cannot be followed. */
static struct shape read_shape(uint64_t pc)
{
    unw_context_t context = {0};
    uint64_t *registers = context.uc_mcontext.regs;
    for (size_t i = 0; i < COUNT_OF(context.uc_mcontext.regs); i++) {
        registers[i] =
            unwind_decoy() + (i == FRAME_REGISTER ? FP_DECOY_OFFSET : OTHER_DECOY_OFFSET);
    }
    context.uc_mcontext.sp = unwind_decoy();
    context.uc_mcontext.pc = align_down(pc, INSTRUCTION_BYTES);
    unw_cursor_t cursor;
    unw_word_t top = 0;
    int status =
        unw_init_local2(&cursor, &context, UNW_INIT_SIGNAL_FRAME) == 0 ? unw_step(&cursor) : -1;
    if (status < 0 || unw_get_reg(&cursor, UNW_REG_SP, &top) != 0) {
        return (struct shape){.kind = RULE_ASK};
    }
    uint64_t link = find_saved(&cursor, UNW_AARCH64_X30);
    if (link == 0) {
        /* It goes on by the link register where it cannot read the tables. */
        return (struct shape){.kind = status == 0 ? RULE_END : RULE_ASK};
    }
    bool from_fp = top % STACK_ALIGNMENT == FP_DECOY_OFFSET;
    uint64_t base = from_fp ? registers[FRAME_REGISTER] : unwind_decoy();
    struct shape shape = {.kind = from_fp ? RULE_FROM_FP : RULE_FROM_SP,
                          .top = (int64_t)(top - base)};
    bool is_known = top - base < MAX_FRAME_BYTES && shape.top % STACK_ALIGNMENT == 0 &&
                    measure(link, &registers[LINK_REGISTER], base, shape.top, &shape.link) &&
                    measure(find_saved(&cursor, UNW_AARCH64_X29), &registers[FRAME_REGISTER], base,
                            shape.top, &shape.fp);
    return is_known ? shape : (struct shape){.kind = RULE_ASK};
}

static bool is_signal_return(uint64_t pc)
{
    uint64_t code = align_up(pc, INSTRUCTION_BYTES);
    return peek_is_readable(code) && peek_int(code) == (uint32_t)SIGNAL_RETURN_CODE &&
           peek_int(code + INSTRUCTION_BYTES) == INSTRUCTION_SVC;
}

static union rule pack(struct shape shape)
{
    int64_t from_top = (shape.top - shape.link) / WORD;
    int64_t slot = shape.link / WORD <= SLOT_MASK ? shape.link / WORD : from_top | SLOT_FROM_TOP;
    bool is_record = shape.fp == shape.link - WORD;
    if (shape.link == UNSAVED || (shape.fp != UNSAVED && !is_record) ||
        shape.top / STACK_ALIGNMENT >= 1 << 14 ||
        (shape.link / WORD > SLOT_MASK && from_top > SLOT_MASK)) {
        return (union rule){.is.kind = RULE_ASK};
    }
    return (union rule){.is = {.kind = shape.kind & 3,
                               .size = (uint64_t)shape.top / STACK_ALIGNMENT & 0x3fff,
                               .slots = (uint8_t)(slot | (is_record ? SLOT_IS_RECORD : 0))}};
}

static inline struct shape unpack(union rule rule)
{
    int64_t top = (int64_t)rule.is.size * STACK_ALIGNMENT;
    int64_t slot = (int64_t)(rule.is.slots & SLOT_MASK) * WORD;
    int64_t link = (rule.is.slots & SLOT_FROM_TOP) != 0 ? top - slot : slot;
    return (struct shape){rule.is.kind, top, link,
                          (rule.is.slots & SLOT_IS_RECORD) != 0 ? link - WORD : UNSAVED};
}

union rule unwind_derive_rule(struct position at)
{
    if (is_signal_return(at.pc)) {
        return (union rule){.is.kind = RULE_ASK};
    }
    if (!unwind_has_entry(at.pc)) {
        return (union rule){.is.kind = RULE_FROM_FP}; /* generated code often has one */
    }
    struct shape shape = read_shape(at.pc);
    return shape.kind == RULE_END || shape.kind == RULE_ASK
               ? (union rule){.is.kind = shape.kind & 3}
               : pack(shape);
}

static inline bool leave(struct shape shape, struct position *at, struct range *readable)
{
    /* With only a bound for sp, take it that fp points to where the frame saved the caller's. */
    bool guesses = shape.kind == RULE_FROM_SP && at->sp_is_bound;
    uint64_t base = at->sp;
    if (shape.kind == RULE_FROM_FP) {
        base = at->fp;
    } else if (guesses) {
        base = at->fp - (uint64_t)shape.fp;
    }
    uint64_t top = base + (uint64_t)shape.top;
    if ((guesses && shape.fp == UNSAVED) || base < at->sp || top < base || base % WORD != 0 ||
        (shape.top > 0 && !unwind_can_read(readable, at->sp, top))) {
        return false;
    }
    uint64_t link = shape.link != UNSAVED ? peek_word(base + (uint64_t)shape.link) : at->link;
    *at = (struct position){.pc = cpu_strip_signature(link) - 1,
                            .sp = top,
                            .fp = shape.fp != UNSAVED ? peek_word(base + (uint64_t)shape.fp)
                                                      : at->fp};
    return true;
}

static inline bool leave_by_record(struct position *at, struct range *readable)
{
    bool left = leave((struct shape){RULE_FROM_FP, RECORD_BYTES, WORD, 0}, at, readable);
    at->sp_is_bound = true;
    return left;
}

static bool leave_signal_frame(struct position *at, struct range *readable)
{
    /* The kernel has put a record of the interrupted function into the frame as well. */
    if (at->sp_is_bound) {
        return leave_by_record(at, readable);
    }
    if (!unwind_can_read(readable, at->sp, at->sp + sizeof(struct signal_frame))) {
        return false;
    }
    const mcontext_t *saved =
        &((const struct signal_frame *)peek_pointer(at->sp))->context.uc_mcontext;
    *at = (struct position){saved->pc, saved->sp, saved->regs[FRAME_REGISTER],
                            saved->regs[LINK_REGISTER], false};
    return true;
}

bool unwind_step_by_tables(struct position *at, struct range *readable)
{
    if (is_signal_return(at->pc)) {
        return leave_signal_frame(at, readable);
    }
    struct shape shape =
        unwind_has_entry(at->pc) ? read_shape(at->pc) : (struct shape){.kind = RULE_ASK};
    return (shape.kind == RULE_FROM_SP || shape.kind == RULE_FROM_FP) && leave(shape, at, readable);
}

static inline bool follow(union rule rule, struct position *at, struct range *readable)
{
    if (unwind_follows_frame_pointers || unwind_is_guess(rule)) {
        return leave_by_record(at, readable);
    }
    return rule.is.kind == RULE_ASK ? unwind_step_slowly(at, readable)
                                    : leave(unpack(rule), at, readable);
}

/* `frame` tells the hook's caller, but not that one's sp. The way there from here does. */
__attribute__((always_inline)) static inline struct position find_caller(const uint64_t *frame,
                                                                         struct range *readable)
{
    struct position caller = {cpu_strip_signature(frame[1]) - 1, (uintptr_t)frame + RECORD_BYTES,
                              frame[0], 0, true};
    struct position at = {.fp = (uintptr_t)__builtin_frame_address(0)};
    __asm__ volatile("adr %0, .; mov %1, sp" : "=r"(at.pc), "=r"(at.sp));
    while (!unwind_follows_frame_pointers && at.sp < caller.sp &&
           follow(unwind_find_rule(&at), &at, readable)) {
    }
    return at.pc == caller.pc && at.sp >= caller.sp ? at : caller;
}

void unwinder_capture(const void *frame, struct range *readable, struct call_stack *stack)
{
    stack->depth = 0;
    stack->hash = 0;
    unwind_walk(find_caller(frame, readable), follow, readable, stack);
}
