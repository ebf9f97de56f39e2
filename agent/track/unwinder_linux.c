/* The slow path of unwinding, for a call site that has no rule in the cache or fits none. One
 * thread at a time takes the lock, finds the module, and asks libunwind on a side stack with all
 * signals blocked. libunwind is shown only that module, so it never takes the loader's lock.
 */
#include "agent/track/unwind_rules.h"

#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "agent/runtime/libunwind_guards.h"
#include "agent/runtime/memory.h"
#include "agent/track/latch.h"
#include "agent/track/side_stack.h"
#include "common/array.h"
#include "common/os/cpu.h"

enum {
    PROBE_BYTES = 4096, /* the smallest page */
    SIDE_STACK_BYTES = 128 * 1024
};

/* What is asked of the unwind tables, and the answer. */
struct query {
    struct position at;
    struct range *readable;
    bool has_module;
    union rule rule;
    bool stepped;
};

_Atomic uint64_t *unwind_rules;
bool unwind_follows_frame_pointers;
static latch lock;
static atomic_bool is_locked_for_fork;
static _Thread_local bool is_forking __attribute__((tls_model("initial-exec")));
static uint64_t coroutine_root;
/* libunwind follows a rule's expression without checking the address, so each register that we do
 * not know, or do not trust, points into this, and so does each of its words. Zeros would pass for
 * the end of the stack. */
static _Alignas(16) uint64_t decoy[1024];
/* Under the lock. */
static struct dl_phdr_info current_module;
static bool has_tables;
static struct query current_query;
static char *side_stack;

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
    return unwind_read_return(&context);
}

uint64_t unwind_decoy(void)
{
    return (uintptr_t)&decoy[COUNT_OF(decoy) / 2];
}

bool unwinder_open(bool by_frame_pointers)
{
    for (size_t i = 0; i < COUNT_OF(decoy); i++) {
        decoy[i] = unwind_decoy();
    }
    coroutine_root = find_coroutine_root();
    unwind_follows_frame_pointers = by_frame_pointers;
    libunwind_use_modules(give_current_module);
    unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_NONE);
    unwind_rules = memory_alloc((WAYS << SET_BITS) * sizeof *unwind_rules);
    side_stack = memory_alloc_stack(SIDE_STACK_BYTES);
    if (unwind_rules == NULL || side_stack == NULL || !code_table_open()) {
        return false;
    }
    runtimes_open();
    return true;
}

void unwinder_close(void)
{
    code_table_close();
    memory_free((void *)unwind_rules);
    unwind_rules = NULL;
    memory_free_stack(side_stack);
    side_stack = NULL;
}

/* Without the table's index, libunwind would open the module's file in the host's table. */
static unsigned select_module(const struct query *query)
{
    has_tables = false;
    if (!query->has_module) {
        return 0;
    }
    for (size_t i = 0; i < current_module.dlpi_phnum; i++) {
        has_tables = has_tables || current_module.dlpi_phdr[i].p_type == PT_GNU_EH_FRAME;
    }
    runtimes_notice(&current_module);
    return code_table_record(&current_module);
}

bool unwind_has_entry(uint64_t pc)
{
    unw_proc_info_t function;
    return has_tables && unw_get_proc_info_by_ip(unw_local_addr_space, pc, &function, NULL) == 0;
}

/* libunwind takes several KiB of stack, so it runs on ours. The module is found first, while
 * signals still arrive: the holder of the loader's lock may have been suspended by a collector,
 * which now waits for this thread to answer its signal. */
static void answer_query(void (*answer)(void *query))
{
    static const uint64_t all_signals = UINT64_MAX;
    static uint64_t before;
    static const long block[6] = {SIG_SETMASK, (long)&all_signals, (long)&before, sizeof before};
    static const long unblock[6] = {SIG_SETMASK, (long)&before, 0, sizeof before};
    if (!code_table_can_locate()) {
        return;
    }
    current_query.has_module = code_table_locate(current_query.at.pc, &current_module);
    if (cpu_raw_syscall(SYS_rt_sigprocmask, block) == 0) {
        side_stack_call(&current_query, answer, side_stack + SIDE_STACK_BYTES);
        cpu_raw_syscall(SYS_rt_sigprocmask, unblock);
    }
}

static void derive_rule(void *context)
{
    struct query *query = context;
    uint64_t pc = query->at.pc;
    unsigned alias = select_module(query);
    union rule rule = pc + 1 == coroutine_root ? (union rule){.is.kind = RULE_END}
                                               : unwind_derive_rule(query->at);
    rule.is.alias = alias % CODE_ALIASES;
    rule.is.tag = pc >> SET_BITS & ((UINT64_C(1) << 34) - 1);
    _Atomic uint64_t *set = unwind_set_of(pc);
    set[1] = atomic_exchange(&set[0], rule.bits);
    query->rule = rule;
}

union rule unwind_learn_rule(const struct position *at)
{
    union rule rule = {.is = {.kind = RULE_ASK, .alias = CODE_ALIASES - 1}};
    if (take_lock()) {
        current_query.at = *at;
        current_query.rule = rule;
        answer_query(derive_rule);
        rule = current_query.rule;
        /* A frame pointer may be any value, and must not keep a block from looking leaked. */
        current_query = (struct query){0};
        give_lock();
    }
    return rule;
}

static void step_by_tables(void *context)
{
    struct query *query = context;
    select_module(query);
    query->stepped = unwind_step_by_tables(&query->at, query->readable);
}

bool unwind_step_slowly(struct position *at, struct range *readable)
{
    if (!take_lock()) {
        return false;
    }
    current_query.at = *at;
    current_query.readable = readable;
    answer_query(step_by_tables);
    *at = current_query.at;
    bool stepped = current_query.stepped;
    current_query = (struct query){0};
    give_lock();
    return stepped;
}

bool unwind_extend(struct range *readable, uint64_t sp, uint64_t end)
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

void unwinder_forget_rules(void)
{
    bool locked = take_lock();
    code_table_note_unload();
    for (size_t i = 0; i < WAYS << SET_BITS; i++) {
        if (atomic_load_explicit(&unwind_rules[i], memory_order_relaxed) != 0) {
            atomic_store_explicit(&unwind_rules[i], 0, memory_order_relaxed);
        }
    }
    if (locked) {
        runtimes_note_unload();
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
