#include "agent/track/unwinder.h"

#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <string.h>
#include <ucontext.h>

#include "agent/track/code_table.h"
#include "agent/track/latch.h"
#include "common/array.h"

enum {
    SET_BITS = 14,
    WAYS = 2,
    PROBE_BYTES = 4096,
    MAX_FRAME_BYTES = 16 << 20
};

enum rule_kind {
    RULE_FROM_SP, /* the caller's sp is `words` above ours */
    RULE_FROM_FP, /* the usual frame with a frame pointer; `words` is 0 if that is a guess */
    RULE_ASK,     /* a signal frame or a realigned stack: libunwind has to step it each time */
    RULE_END,     /* the thread's first function */
};

/* One word, so that threads need no lock to read it. */
union rule {
    struct {
        uint64_t tag : 34;
        uint64_t kind : 2;
        uint64_t words : 14;
        uint64_t saved_fp : 8; /* how many words below the caller's sp; 0 if fp is unchanged */
        uint64_t alias : 6;
    } is;
    uint64_t bits;
};

struct position {
    uint64_t pc; /* inside the instruction */
    uint64_t sp;
    uint64_t fp;
};

struct step {
    int status; /* as unw_step() returns it */
    struct position caller;
    uint64_t fp_address;
    bool is_signal_frame;
};

static _Atomic uint64_t *rules;
static bool follows_frame_pointers;
static latch lock;
static atomic_bool is_locked_for_fork;
static _Thread_local bool is_forking __attribute__((tls_model("initial-exec")));
static uint64_t coroutine_root;
/* libunwind follows a rule's expression without checking the address, so each register that we do
 * not know, or do not trust, points into this, and so does each of its words. Zeros would pass for
 * the end of the stack. */
static uint64_t decoy[1024];
/* Under the lock. */
static struct dl_phdr_info current_module;
static bool has_tables;

static int give_current_module(module_visitor *visit, void *context)
{
    return has_tables ? visit(&current_module, sizeof current_module, context) : 0;
}

/* Other libraries' fork handlers run while the lock is held for a fork. They may allocate, or wait
 * for a thread that does, so nobody waits for it then. */
static bool take_lock(void)
{
    uint32_t unused = 0;
    return is_forking || (!is_locked_for_fork && latch_take(&lock, &unused));
}

static void give_lock(void)
{
    if (!is_forking) {
        latch_give(&lock, 0);
    }
}

/* Where a function that makecontext() started returns to. Its tables do not say that it is the
 * first, and libc does not export it. */
static uint64_t find_coroutine_root(void)
{
    uint64_t stack[32];
    ucontext_t context = {.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack}};
    makecontext(&context, unwinder_close, 0);
    return peek_word((uint64_t)context.uc_mcontext.gregs[REG_RSP]);
}

bool unwinder_open(bool by_frame_pointers)
{
    for (size_t i = 0; i < COUNT_OF(decoy); i++) {
        decoy[i] = (uintptr_t)&decoy[COUNT_OF(decoy) / 2];
    }
    coroutine_root = find_coroutine_root();
    follows_frame_pointers = by_frame_pointers;
    libunwind_use_modules(give_current_module);
    unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_NONE);
    rules = memory_alloc((WAYS << SET_BITS) * sizeof *rules);
    return rules != NULL && code_table_open();
}

void unwinder_close(void)
{
    code_table_close();
    memory_free((void *)rules);
    rules = NULL;
}

/* Without the table's index, libunwind would open the module's file in the host's table. */
static unsigned select_module(uint64_t pc)
{
    unsigned alias = 0;
    has_tables = false;
    if (code_table_find(pc, &current_module, &alias)) {
        for (size_t i = 0; i < current_module.dlpi_phnum; i++) {
            has_tables = has_tables || current_module.dlpi_phdr[i].p_type == PT_GNU_EH_FRAME;
        }
    }
    return alias;
}

static struct step ask_libunwind(struct position at, bool *has_entry)
{
    unw_context_t context = {0};
    for (size_t i = 0; i < NGREG; i++) {
        context.uc_mcontext.gregs[i] = (greg_t)decoy[0];
    }
    context.uc_mcontext.gregs[REG_RIP] = (greg_t)at.pc;
    context.uc_mcontext.gregs[REG_RSP] = (greg_t)at.sp;
    if (at.fp - at.sp < MAX_FRAME_BYTES && peek_is_readable(at.fp)) {
        context.uc_mcontext.gregs[REG_RBP] = (greg_t)at.fp;
    }
    unw_cursor_t cursor;
    unw_proc_info_t function;
    struct step step = {.status = -1};
    *has_entry =
        has_tables && unw_get_proc_info_by_ip(unw_local_addr_space, at.pc, &function, NULL) == 0;
    if (*has_entry && unw_init_local2(&cursor, &context, UNW_INIT_SIGNAL_FRAME) == 0) {
        step.status = unw_step(&cursor);
    }
    unw_save_loc_t place = {0};
    if (step.status > 0 &&
        (unw_get_reg(&cursor, UNW_REG_IP, &step.caller.pc) != 0 ||
         unw_get_reg(&cursor, UNW_REG_SP, &step.caller.sp) != 0 || step.caller.pc == decoy[0])) {
        step.status = -1;
    }
    if (step.status > 0) {
        unw_get_save_loc(&cursor, UNW_X86_64_RBP, &place);
        step.fp_address = place.type == UNW_SLT_MEMORY &&
                                  place.u.addr != (uintptr_t)&context.uc_mcontext.gregs[REG_RBP]
                              ? place.u.addr
                              : 0;
        step.caller.fp = step.fp_address != 0 && peek_is_readable(step.fp_address)
                             ? peek_word(step.fp_address)
                             : at.fp;
        step.is_signal_frame = unw_is_signal_frame(&cursor) > 0;
    }
    return step;
}

/* libunwind tells where a step leads, not by which rule. A step that succeeds with no frame
 * pointer can only have gone by the stack pointer. */
static union rule derive_rule(struct position at)
{
    union rule rule = {.is = {.kind = RULE_ASK, .alias = select_module(at.pc) % CODE_ALIASES}};
    if (at.pc + 1 == coroutine_root) {
        rule.is.kind = RULE_END;
        return rule;
    }
    bool has_entry = false;
    struct step step = ask_libunwind((struct position){at.pc, at.sp, 0}, &has_entry);
    uint64_t words = (step.caller.sp - at.sp) / 8;
    uint64_t saved_fp = step.fp_address != 0 ? (step.caller.sp - step.fp_address) / 8 : 0;
    if (!has_entry) {
        rule.is.kind = RULE_FROM_FP; /* generated code often has one */
    } else if (step.status > 0 && !step.is_signal_frame && words < 1 << 14 && saved_fp < 1 << 8 &&
               step.caller.sp == at.sp + words * 8 &&
               peek_word(step.caller.sp - 8) == step.caller.pc) {
        rule.is.kind = RULE_FROM_SP;
        rule.is.words = words & 0x3fff;
        rule.is.saved_fp = saved_fp & 0xff;
    } else {
        step = ask_libunwind(at, &has_entry);
        bool has_frame =
            step.status > 0 && step.caller.sp == at.fp + 16 && step.fp_address == at.fp;
        rule.is.kind = has_frame ? RULE_FROM_FP : step.status == 0 ? RULE_END : RULE_ASK;
        rule.is.words = has_frame;
    }
    return rule;
}

static _Atomic uint64_t *set_of(uint64_t pc)
{
    return &rules[((pc ^ pc >> SET_BITS) & ((1 << SET_BITS) - 1)) * WAYS];
}

__attribute__((noinline)) static union rule learn_rule(struct position at)
{
    if (!take_lock()) {
        return (union rule){.is = {.kind = RULE_ASK, .alias = CODE_ALIASES - 1}};
    }
    union rule rule = derive_rule(at);
    rule.is.tag = at.pc >> SET_BITS & ((UINT64_C(1) << 34) - 1);
    _Atomic uint64_t *set = set_of(at.pc);
    set[1] = atomic_exchange(&set[0], rule.bits);
    give_lock();
    return rule;
}

static inline union rule find_rule(struct position at)
{
    _Atomic uint64_t *set = set_of(at.pc);
    for (size_t way = 0; way < WAYS; way++) {
        union rule rule = {.bits = atomic_load_explicit(&set[way], memory_order_relaxed)};
        if (rule.is.tag == at.pc >> SET_BITS) {
            return rule;
        }
    }
    return learn_rule(at);
}

__attribute__((noinline)) static bool step_slowly(struct position *at)
{
    if (!take_lock()) {
        return false;
    }
    bool has_entry = false;
    select_module(at->pc);
    struct step step = ask_libunwind(*at, &has_entry);
    give_lock();
    *at = step.caller;
    at->pc -= step.is_signal_frame ? 0 : 1;
    return step.status > 0;
}

/* A wrong rule or frame pointer must end the stack, not the process. */
__attribute__((noinline)) static bool extend(struct range *readable, uint64_t sp, uint64_t end)
{
    if (!range_holds(*readable, sp)) {
        /* Deeper in the same stack, or in another. */
        bool adjoins = sp < readable->start && readable->start - sp < PROBE_BYTES;
        readable->end = adjoins ? readable->end : align_down(sp, PROBE_BYTES);
        readable->start = align_down(sp, PROBE_BYTES);
    }
    while (end - sp < MAX_FRAME_BYTES && readable->end < end && peek_is_readable(readable->end)) {
        readable->end += PROBE_BYTES;
    }
    return readable->end >= end;
}

static inline bool step(union rule rule, struct position *at, struct range *readable)
{
    bool from_fp = rule.is.kind == RULE_FROM_FP || follows_frame_pointers;
    if (!from_fp && rule.is.kind == RULE_ASK) {
        return step_slowly(at);
    }
    uint64_t sp = from_fp ? at->fp + 16 : at->sp + (uint64_t)rule.is.words * 8;
    uint64_t saved_fp = from_fp ? 16 : (uint64_t)rule.is.saved_fp * 8;
    if (sp < at->sp + max_u64(saved_fp, 8) || sp % 8 != 0 ||
        ((at->sp < readable->start || sp > readable->end) && !extend(readable, at->sp, sp))) {
        return false;
    }
    *at = (struct position){peek_word(sp - 8) - 1, sp,
                            saved_fp != 0 ? peek_word(sp - saved_fp) : at->fp};
    return true;
}

static bool is_code_address(uint64_t pc)
{
    return pc >> SET_BITS != 0 && pc >> CODE_ALIAS_SHIFT == 0;
}

static bool is_guess(union rule rule)
{
    return rule.is.kind == RULE_FROM_FP ? rule.is.words == 0 : follows_frame_pointers;
}

void unwinder_capture(const void *frame, struct range *readable, struct call_stack *stack)
{
    const uint64_t *saved = frame;
    struct position at = {saved[1] - 1, (uintptr_t)(saved + 2), saved[0]};
    uint64_t hash = 0;
    uint32_t depth = 0;
    struct range readable_now;
    stack->complete = false;
    while (depth < STACK_MAX_DEPTH && is_code_address(at.pc)) {
        union rule rule = find_rule(at);
        stack->frames[depth++] = at.pc | (uint64_t)rule.is.alias << CODE_ALIAS_SHIFT;
        hash = (hash + at.pc) * 0x9e3779b97f4a7c15U;
        /* A guess may lead off the stack, into memory that will be gone by the next time. */
        if (is_guess(rule) && readable != &readable_now) {
            readable_now = *readable;
            readable = &readable_now;
        }
        if (rule.is.kind == RULE_END || !step(rule, &at, readable)) {
            stack->complete = rule.is.kind == RULE_END;
            break;
        }
    }
    stack->depth = depth;
    stack->hash = hash;
}

void unwinder_forget_rules(void)
{
    bool locked = take_lock();
    code_table_note_unload();
    for (size_t i = 0; i < WAYS << SET_BITS; i++) {
        if (atomic_load_explicit(&rules[i], memory_order_relaxed) != 0) {
            atomic_store_explicit(&rules[i], 0, memory_order_relaxed);
        }
    }
    if (locked) {
        give_lock();
    }
}

void unwinder_before_fork(void)
{
    uint32_t unused = 0;
    if (latch_take(&lock, &unused)) {
        is_locked_for_fork = is_forking = true;
    }
}

void unwinder_after_fork(void)
{
    if (is_forking) {
        is_locked_for_fork = is_forking = false;
        latch_give(&lock, 0);
    }
}
