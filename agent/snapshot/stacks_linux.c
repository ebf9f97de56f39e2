#include "common/heap/stacks.h"

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include "agent/runtime/libc.h"
#include "agent/runtime/libunwind_guards.h"
#include "agent/snapshot/faults.h"

static const struct image *unwound_image;

struct unwinding {
    union {
        ucontext_t whole;
        unw_context_t start; /* which is the same or shorter */
    } context;
    bool has_all_registers;
    struct stack *stack;
};

static int iterate_modules(module_visitor *visit, void *context)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < unwound_image->modules.count; i++) {
        const struct image_module *module = &unwound_image->modules.items[i];
        struct dl_phdr_info info = {.dlpi_addr = module->bias,
                                    .dlpi_name = module->path,
                                    .dlpi_phdr = module->headers,
                                    .dlpi_phnum = (ElfW(Half))module->header_count};
        result = visit(&info, sizeof info, context);
    }
    return result;
}

/* libunwind numbers these registers as DWARF does. */
static void read_registers(const struct unwinding *unwinding, unw_cursor_t *cursor,
                           struct stack_frame *frame)
{
    struct range first = peek_expose(&unwinding->context, sizeof unwinding->context);
    frame->registers.sp = frame->sp;
    for (uint32_t left = cpu_preserved_registers; left != 0; left &= left - 1) {
        int number = __builtin_ctz(left);
        unw_save_loc_t place;
        unw_word_t value = 0;
        /* Of a thread that was not stopped, we know only what a callee has saved on the stack. */
        if (unw_get_save_loc(cursor, number, &place) == 0 && place.type == UNW_SLT_MEMORY &&
            (unwinding->has_all_registers || !range_holds(first, place.u.addr)) &&
            unw_get_reg(cursor, number, &value) == 0) {
            registers_add(&frame->registers, (unsigned)number, value);
        }
    }
}

/* Without tables, libunwind guesses the caller, and on x86-64 makes up a function of one byte. */
static bool has_tables(const unw_cursor_t *cursor)
{
    unw_cursor_t copy = *cursor; /* the search changes it */
    unw_proc_info_t function;
    return unw_get_proc_info(&copy, &function) == 0 && function.end_ip - function.start_ip > 1;
}

static void unwind(void *context)
{
    struct unwinding *unwinding = context;
    struct stack *stack = unwinding->stack;
    unw_cursor_t cursor;
    bool interrupted = true; /* the pc is that of the next instruction, not a return address */
    bool is_certain = true;
    int status =
        unw_init_local2(&cursor, &unwinding->context.start, UNW_INIT_SIGNAL_FRAME) == 0 ? 1 : -1;
    for (; status > 0 && stack->depth < STACK_MAX_FRAMES; status = unw_step(&cursor)) {
        unw_word_t pc = 0;
        unw_word_t sp = 0;
        unw_get_reg(&cursor, UNW_REG_IP, &pc);
        unw_get_reg(&cursor, UNW_REG_SP, &sp);
        const struct mapping *code = maps_find(&unwound_image->maps, pc);
        /* Where the tables fail on aarch64, libunwind tries the link register, however stale. */
        const struct stack_frame *last = &stack->frames[stack->depth > 0 ? stack->depth - 1 : 0];
        bool repeats = stack->depth > 0 && last->sp == sp && last->pc + 1 == pc;
        if (code == NULL || !code->executable || repeats) {
            return;
        }
        bool is_flagged = unw_is_signal_frame(&cursor) > 0;
        interrupted = interrupted || is_flagged;
        struct stack_frame *frame = &stack->frames[stack->depth++];
        *frame = (struct stack_frame){.pc = pc - (interrupted ? 0 : 1), .sp = sp};
        interrupted = is_flagged && cpu_signal_return_is_flagged;
        if (is_certain) {
            read_registers(unwinding, &cursor, frame);
            is_certain = interrupted || has_tables(&cursor);
        }
    }
    /* libunwind also stops, as if at the end, in code that has no unwind tables. */
    stack->complete = status == 0 && libc_has_unwind_tables() &&
                      image_find_module(unwound_image, stack->frames[stack->depth - 1].pc) != NULL;
}

void stacks_unwind(const struct image *image, const struct host_thread *thread, struct stack *stack)
{
    stack->depth = 0;
    stack->complete = false;
    if (thread->position == POSITION_UNKNOWN) {
        return;
    }
    unwound_image = image;
    libunwind_use_modules(iterate_modules);
    /* The cache has a lock, which a fault in mid-step would leave held. */
    unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_NONE);
    struct unwinding unwinding = {.has_all_registers = thread->position == POSITION_EXACT,
                                  .stack = stack};
    cpu_to_context(&thread->registers, &unwinding.context.whole);
    faults_attempt(unwind, &unwinding);
    /* A link register that was not read is 0, which passes for the end. */
    stack->complete = stack->complete && (thread->position == POSITION_EXACT || stack->depth > 1);
}
