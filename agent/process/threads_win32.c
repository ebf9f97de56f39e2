#include "common/heap/threads.h"

#include <string.h>

#include "agent/process/stop_world_win32.h"
#include "agent/process/suspension_win32.h"
#include "agent/process/threads_win32.h"
#include "agent/runtime/guest.h"
#include "common/text.h"

enum {
    THREAD_BASIC = 0, /* ThreadBasicInformation */
    THREAD_NAME = 38, /* ThreadNameInformation */
    NAME_LETTERS = 1024
};

struct basic_information {
    NTSTATUS exit_status;
    uint64_t teb;
    uint64_t pid;
    uint64_t tid;
    uint64_t rest[2];
};

static void cut_name(struct host_thread *thread, const char *name)
{
    size_t length = strnlen(name, sizeof thread->name - 1);
    while (length > 0 && (name[length] & 0xc0) == 0x80) {
        length--; /* not inside a character */
    }
    memcpy(thread->name, name, length);
}

/* A thread without a description goes by the program's name, as on Linux. */
static void read_name(HANDLE handle, struct host_thread *thread)
{
    struct {
        UNICODE_STRING text;
        wchar_t room[NAME_LETTERS];
    } description = {0};
    char name[3 * NAME_LETTERS];
    NtQueryInformationThread(handle, (THREADINFOCLASS)THREAD_NAME, &description, sizeof description,
                             NULL);
    bool has_own = description.text.Length > 0;
    nt_narrow(has_own ? &description.text
                      : &nt_own_teb()->ProcessEnvironmentBlock->ProcessParameters->ImagePathName,
              name, sizeof name);
    cut_name(thread, has_own ? name : text_base_name(name));
}

static void read_registers(HANDLE handle, struct host_thread *thread)
{
    CONTEXT own = {.ContextFlags = CONTEXT_FULL};
    const CONTEXT *context = stop_world_caller((DWORD)thread->tid);
    if (context == NULL && GetThreadContext(handle, &own)) {
        context = &own;
    }
    if (context != NULL) {
        memcpy(thread->registers.general, (const char *)context + offsetof(CONTEXT, Rax),
               sizeof thread->registers.general);
        thread->registers.pc = context->Rip;
        thread->vector_bytes = sizeof context->FltSave.XmmRegisters;
        memcpy(thread->vectors, context->FltSave.XmmRegisters, thread->vector_bytes);
        thread->position = POSITION_EXACT;
        thread->state = suspension_is_in_system_call(context->Rip) ? 'S' : 'R';
    }
}

static void describe(HANDLE handle, bool was_suspended, struct host_thread *thread)
{
    struct basic_information basic = {0};
    NtQueryInformationThread(handle, (THREADINFOCLASS)THREAD_BASIC, &basic, sizeof basic, NULL);
    thread->tid = thread->proc_tid = (pid_t)basic.tid;
    thread->is_gone = basic.exit_status != (NTSTATUS)STILL_ACTIVE;
    thread->pointer = thread->is_gone ? 0 : basic.teb;
    /* The runner is in the application's code, and holds the application's blocks. */
    thread->is_agent = range_holds(nt_agent_range(), nt_thread_start(handle)) &&
                       thread->tid != guest_tid(GUEST_RUNNER);
    if (thread->pointer != 0 && !thread->is_agent) {
        read_name(handle, thread);
        read_registers(handle, thread);
    }
    if (was_suspended) {
        thread->state = 'T';
    }
}

static bool read_all(void *context, struct error *err)
{
    struct host_threads *threads = context;
    bool was_suspended = false;
    HANDLE handle = NULL;
    for (size_t i = 0; (handle = suspension_thread(i, &was_suspended)) != NULL; i++) {
        if (!ARRAY_PUSH(&threads->list, (struct host_thread){0})) {
            return error_no_memory(err);
        }
        describe(handle, was_suspended, &threads->list.items[threads->list.count - 1]);
    }
    threads->pid = threads->proc_pid = (pid_t)GetCurrentProcessId();
    return true;
}

bool threads_read(struct host_threads *threads, struct error *err)
{
    return stop_world_run(read_all, threads, STOP_WORLD_LIMIT_MS, NULL, err);
}

void threads_free(struct host_threads *threads)
{
    ARRAY_FREE(&threads->list);
}

struct thread_stack threads_stack(const struct host_thread *thread)
{
    const NT_TIB *block = peek_pointer(thread->pointer);
    MEMORY_BASIC_INFORMATION region;
    if (block == NULL || VirtualQuery(block->StackLimit, &region, sizeof region) == 0 ||
        region.State != MEM_COMMIT) {
        return (struct thread_stack){0};
    }
    return (struct thread_stack){(uintptr_t)region.AllocationBase,
                                 {(uintptr_t)block->StackLimit, (uintptr_t)block->StackBase}};
}
