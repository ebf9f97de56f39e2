#include "common/heap/stacks.h"

#include <string.h>

#include "agent/process/threads_win32.h"
#include "agent/runtime/nt_win32.h"

/* Not RtlLookupFunctionEntry(), whose lock a suspended thread may hold. */
static RUNTIME_FUNCTION *find_function(const struct image_module *module, uint64_t pc)
{
    struct range table = nt_directory(module->range.start, IMAGE_DIRECTORY_ENTRY_EXCEPTION);
    RUNTIME_FUNCTION *functions = peek_pointer(table.start);
    uint64_t offset = pc - module->range.start;
    for (size_t low = 0, high = (table.end - table.start) / sizeof *functions; low < high;) {
        RUNTIME_FUNCTION *middle = &functions[(low + high) / 2];
        if (offset < middle->BeginAddress) {
            high = (low + high) / 2;
        } else if (offset >= middle->EndAddress) {
            low = (low + high) / 2 + 1;
        } else {
            /* An odd address stands for another entry. */
            return (middle->UnwindData & 1) == 0
                       ? middle
                       : peek_pointer(module->range.start + middle->UnwindData - 1);
        }
    }
    return NULL;
}

/* At the thread's first function, the caller's address becomes 0. */
static bool step(const struct image *image, CONTEXT *context, uint64_t origin, bool is_innermost)
{
    const struct image_module *module = image_find_module(image, context->Rip);
    RUNTIME_FUNCTION *function = module != NULL ? find_function(module, context->Rip) : NULL;
    if (function != NULL) {
        RtlVirtualUnwind(UNW_FLAG_NHANDLER, module->range.start, context->Rip, function, context,
                         &(void *){NULL}, &(DWORD64){0}, NULL);
        context->Rip = module->range.start + function->BeginAddress != origin ? context->Rip : 0;
        return true;
    }
    /* Only a function that calls none and leaves the stack alone may have no entry. */
    if (module == NULL || !is_innermost) {
        return false;
    }
    context->Rip = peek_word(context->Rsp);
    context->Rsp += sizeof(uint64_t);
    return true;
}

static struct frame_registers registers_of(const CONTEXT *context)
{
    const struct {
        unsigned number;
        uint64_t value;
    } preserved[] = {{3, context->Rbx},  {4, context->Rsi},  {5, context->Rdi},
                     {6, context->Rbp},  {12, context->R12}, {13, context->R13},
                     {14, context->R14}, {15, context->R15}};
    struct frame_registers registers = {.sp = context->Rsp};
    for (size_t i = 0; i < COUNT_OF(preserved); i++) {
        registers_add(&registers, preserved[i].number, preserved[i].value);
    }
    return registers;
}

void stacks_unwind(const struct image *image, const struct host_thread *thread, struct stack *stack)
{
    struct range committed = threads_stack(thread).committed;
    CONTEXT context = {.Rip = thread->registers.pc};
    memcpy((char *)&context + offsetof(CONTEXT, Rax), thread->registers.general,
           sizeof thread->registers.general);
    uint64_t origin = nt_thread_origin();
    stack->depth = 0;
    stack->complete = false;
    while (thread->position == POSITION_EXACT && stack->depth < STACK_MAX_FRAMES &&
           !stack->complete) {
        uint64_t sp = context.Rsp;
        bool is_innermost = stack->depth == 0;
        stack->frames[stack->depth++] =
            (struct stack_frame){context.Rip - !is_innermost, sp, registers_of(&context)};
        if (!range_holds(committed, sp) || !step(image, &context, origin, is_innermost) ||
            context.Rsp <= sp) {
            return;
        }
        stack->complete = context.Rip == 0;
    }
}
