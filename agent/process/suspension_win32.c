#include "agent/process/suspension_win32.h"

#include <stdatomic.h>
#include <string.h>

#include "agent/runtime/memory.h"
#include "common/os/system.h"

enum {
    STUB_BYTES = 32,
    QUICK_NUDGES = 50,
    SLOW_NUDGES = 8,
    QUICK_NUDGES_MS = 10
};

static struct slot {
    HANDLE thread;
    atomic_bool is_held;
    bool was_suspended;
    bool is_settled;
} slots[SUSPENSION_MAX_THREADS];
static _Atomic size_t count;

bool suspension_is_in_system_call(uint64_t pc)
{
    /* mov r10, rcx; mov eax, NUMBER */
    static const unsigned char stub_start[] = {0x4c, 0x8b, 0xd1, 0xb8};
    MEMORY_BASIC_INFORMATION region;
    uint64_t from = pc - STUB_BYTES;
    bool is_code = range_holds(nt_ntdll_range(), from) ||
                   (VirtualQuery(peek_pointer(from), &region, sizeof region) != 0 &&
                    region.Type == MEM_IMAGE && region.Protect == PAGE_EXECUTE_READ);
    return is_code && memmem(peek_pointer(from), STUB_BYTES, stub_start, sizeof stub_start) != NULL;
}

static void hold(struct slot *slot)
{
    DWORD before = SuspendThread(slot->thread);
    slot->was_suspended = before > 0;
    slot->is_held = before != (DWORD)-1;
}

static void let_go(struct slot *slot)
{
    if (atomic_exchange(&slot->is_held, false)) {
        ResumeThread(slot->thread);
    }
}

/* A heap grows and shrinks by these two calls, under its lock. */
static bool may_be_in_heap(uint64_t pc)
{
    return range_holds(nt_ntdll_range(), pc) &&
           (!suspension_is_in_system_call(pc) ||
            pc - (uintptr_t)NtAllocateVirtualMemory < STUB_BYTES ||
            pc - (uintptr_t)NtFreeVirtualMemory < STUB_BYTES);
}

/* SuspendThread() only asks. Reading the registers waits until the thread has stopped. One that was
 * created suspended stands in ntdll too, but has done nothing yet. */
static bool settles(struct slot *slot)
{
    CONTEXT context = {.ContextFlags = CONTEXT_CONTROL};
    slot->is_settled = slot->is_settled || !slot->is_held ||
                       !GetThreadContext(slot->thread, &context) || !may_be_in_heap(context.Rip) ||
                       (slot->was_suspended && context.Rip == nt_thread_origin());
    return slot->is_settled;
}

static bool all_settle(void)
{
    bool all = true;
    for (size_t i = 0; i < count; i++) {
        all = settles(&slots[i]) && all;
    }
    return all;
}

/* A thread in ntdll may be changing a heap, and not always under a lock. It gets another moment. */
static void nudge(bool is_slow)
{
    for (size_t i = 0; i < count; i++) {
        if (!slots[i].is_settled) {
            let_go(&slots[i]);
        }
    }
    if (is_slow) {
        Sleep(1);
    } else {
        SwitchToThread();
    }
    for (size_t i = 0; i < count; i++) {
        if (!slots[i].is_settled) {
            hold(&slots[i]);
        }
    }
}

/* The newest come last, so this also finds those that have started since the last call. */
static bool hold_new_threads(DWORD spared)
{
    while (count < SUSPENSION_MAX_THREADS) {
        struct slot *slot = &slots[count];
        *slot = (struct slot){.thread = nt_next_thread(count > 0 ? slot[-1].thread : NULL)};
        if (slot->thread == NULL) {
            return true;
        }
        count++;
        DWORD tid = GetThreadId(slot->thread);
        if (tid != spared && tid != GetCurrentThreadId()) {
            hold(slot);
        }
    }
    return false;
}

/* ExitProcess() takes the PEB's lock before it ends the other threads. Without it, a thread that we
 * have suspended could end ours, and stay suspended for ever. */
bool suspension_lock(HANDLE gate)
{
    if (gate == NULL) {
        RtlAcquirePebLock();
    } else {
        HeapLock(gate);
        /* The holder of the PEB's lock may need the gate, so it is only tried. */
        if (!nt_try_peb_lock()) {
            HeapUnlock(gate);
            return false;
        }
    }
    memory_lock();
    return true;
}

void suspension_unlock(HANDLE gate)
{
    memory_unlock();
    RtlReleasePebLock();
    if (gate != NULL) {
        HeapUnlock(gate);
    }
}

enum suspension suspension_begin(DWORD spared, _Atomic uint64_t *start_ns)
{
    *start_ns = clock_now_ns();
    bool ok = hold_new_threads(spared);
    uint64_t quick_until_ns = clock_after_ms(QUICK_NUDGES_MS);
    /* On a busy machine, a yield is too short for the thread to get a CPU. */
    for (int all = 0, slow = 0; ok && !all_settle() && slow < SLOW_NUDGES; all++) {
        bool is_slow = all >= QUICK_NUDGES || clock_now_ns() > quick_until_ns;
        slow += is_slow ? 1 : 0;
        nudge(is_slow);
        ok = hold_new_threads(spared);
    }
    if (!ok) {
        return SUSPENSION_TOO_MANY;
    }
    return all_settle() ? SUSPENSION_SETTLED : SUSPENSION_UNSETTLED;
}

void suspension_release(void)
{
    for (size_t i = 0; i < count; i++) {
        let_go(&slots[i]);
    }
}

void suspension_end(void)
{
    suspension_release();
    for (size_t left = atomic_exchange(&count, 0); left > 0; left--) {
        CloseHandle(slots[left - 1].thread);
    }
}

HANDLE suspension_thread(size_t index, bool *was_suspended)
{
    *was_suspended = index < count && slots[index].was_suspended;
    return index < count ? slots[index].thread : NULL;
}
