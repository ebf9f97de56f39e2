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

static void unwind(void *context)
{
    struct unwinding *unwinding = context;
    struct stack *stack = unwinding->stack;
    unw_cursor_t cursor;
    bool interrupted = true; /* the pc is that of the next instruction, not a return address */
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
        stack->frames[stack->depth++] = (struct stack_frame){pc - (interrupted ? 0 : 1), sp};
        interrupted = is_flagged && cpu_signal_return_is_flagged;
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
    struct unwinding unwinding = {.stack = stack};
    cpu_to_context(&thread->registers, &unwinding.context.whole);
    faults_attempt(unwind, &unwinding);
    /* A link register that was not read is 0, which passes for the end. */
    stack->complete = stack->complete && (thread->position == POSITION_EXACT || stack->depth > 1);
}
