/* Finding a thread's stack in a made-up control block of glibc. */
#include "common/heap/threads.h"
#include "tests/support/harness.h"

#define POINTER UINT64_C(0x7f0000100000)

enum {
    WORDS = 256,
    LINK = 89, /* the id is the next word */
    STACK = 210,
    STACK_BYTES = 69632
};

static bool find(const uint64_t *block, pid_t tid, struct range *stack)
{
    return threads_find_stack(&(struct host_threads){0}, POINTER, tid, block, WORDS, stack);
}

START_TEST(a_link_and_the_threads_id_are_no_stack)
{
    for (pid_t tid = 1; tid < 100000; tid++) {
        uint64_t block[WORDS] = {[LINK] = POINTER - 15000, (uint64_t)tid};
        struct range stack = {0};
        ck_assert_msg(!find(block, tid, &stack), "main thread %d", tid);

        block[STACK] = POINTER + 4096 - STACK_BYTES;
        block[STACK + 1] = STACK_BYTES;
        ck_assert_msg(find(block, tid, &stack) && stack.start == block[STACK] &&
                          stack.end == POINTER + 4096,
                      "thread %d", tid);
    }
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_link_and_the_threads_id_are_no_stack);
}
