#include "agent/runtime/lock.h"

#include <windows.h>

void lock_take(struct lock *lock)
{
    AcquireSRWLockExclusive((SRWLOCK *)lock);
}

bool lock_try(struct lock *lock)
{
    return TryAcquireSRWLockExclusive((SRWLOCK *)lock);
}

void lock_give(struct lock *lock)
{
    ReleaseSRWLockExclusive((SRWLOCK *)lock);
}

void condition_wait(struct condition *condition, struct lock *lock)
{
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)lock, INFINITE, 0);
}

void condition_signal(struct condition *condition)
{
    WakeConditionVariable((CONDITION_VARIABLE *)condition);
}
