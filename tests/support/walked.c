#include "tests/support/walked.h"

#include <stdlib.h>

#include "tests/support/cores.h"
#include "tests/support/visualvm.h"

enum {
    LOST = 300 /* as in hosts/walked_heap.c */
};

json_t *walked_ask(const char *allocator, const char *target, const char *command, const char *way)
{
    unlink("out.hprof");
    json_t *result = core_ask(target, "%s %s", command, way);
    /* In a core, such a module lacks only its names. */
    bool is_whole = strcmp(json_get_text(result, "coverage"), "complete") == 0 ||
                    strstr(notes_of(result), "has no build id") != NULL;
    ck_assert_msg(is_whole, "%s", notes_of(result));
    ck_assert_str_eq(
        json_get_text(json_array_get(json_object_get(result, "heaps"), 0), "allocator"), allocator);
    return result;
}

/* A thread that has just answered may not be waiting yet. */
static json_t *ask_at_rest(const struct host *host, const char *allocator, const char *command,
                           const char *way)
{
    json_t *result = NULL;
    eventually((result = walked_ask(allocator, text("%d", host->pid), command, way),
                strstr(notes_of(result), "can hide the newest leaks") == NULL));
    return result;
}

/* In mimalloc, an aligned allocation may lie inside its block. */
static void assert_has_block(const struct seen_dump *dump, const char *allocator, uint64_t address,
                             int64_t size)
{
    size_t rank = ARRAY_RANK(&dump->blocks, address);
    ck_assert_uint_gt(rank, 0);
    const struct seen_block *block = &dump->blocks.items[rank - 1];
    ck_assert(block->id == address || strcmp(allocator, "mimalloc") == 0);
    ck_assert_uint_eq(block->id + block->size, address + size);
}

json_t *walked_check_blocks(struct host *host, const char *allocator, const char *way)
{
    int64_t before = figure(ask_at_rest(host, allocator, "heap_histogram", way), "blocks");
    int64_t count = host_number(host, "plant");
    json_t *result = ask_at_rest(host, allocator, "heap_dump out.hprof", way);
    struct seen_dump dump = visualvm_read_shallow("out.hprof");
    ck_assert_int_eq(dump.blocks.count, figure(result, "blocks"));
    int64_t live = 0;
    for (int64_t i = 0; i < count; i++) {
        char *rest = NULL;
        uint64_t address = strtoull(host_ask(host, text("entry %ld", i)), &rest, 10);
        if (atoll(rest) > 0) {
            assert_has_block(&dump, allocator, address, atoll(rest));
            live++;
        }
    }
    /* glibc allocates a block for each of the two threads, and musl none. */
    ck_assert_int_eq(figure(result, "blocks") - before,
                     live + (strcmp(allocator, "musl") == 0 ? 0 : 2));
    return result;
}

static void assert_leaked(const json_t *leaks, int64_t blocks, int64_t bytes)
{
    ck_assert_msg(figure(leaks, "leaked_blocks") == blocks, "%s", shown(leaks));
    ck_assert_int_eq(figure(leaks, "leaked_bytes"), bytes);
}

int64_t walked_check_leaks(struct host *host, const char *allocator, const char *way)
{
    assert_leaked(ask_at_rest(host, allocator, "leaks", way), 0, 0);
    int64_t bytes = host_number(host, "lose");
    assert_leaked(ask_at_rest(host, allocator, "leaks", way), LOST, bytes);
    return bytes;
}

void walked_check_core(struct host *host, const char *allocator, const char *way, int64_t bytes)
{
    json_t *live = ask_at_rest(host, allocator, "leaks", way);
    json_t *leaks = walked_ask(allocator, core_by_gcore(host->pid), "leaks", "");
    ck_assert_int_eq(figure(leaks, "blocks"), figure(live, "blocks"));
    ck_assert_int_eq(figure(leaks, "bytes"), figure(live, "bytes"));
    assert_leaked(leaks, LOST, bytes);
}

void walked_check_busy(struct host *host, const char *allocator, const char *way)
{
    host_ask(host, "churn");
    const char *rounds = getenv("WALKED_ROUNDS");
    for (int i = 0; i < (rounds != NULL ? atoi(rounds) : 10); i++) {
        json_t *leaks = walked_ask(allocator, text("%d", host->pid), "leaks", way);
        assert_leaked(leaks, 0, 0);
    }
    ck_assert_int_eq(host_finish(host), 0);
}

void walked_check_refused(pid_t pid, const char *reason)
{
    struct outcome outcome = hpcmd("%d leaks", pid);
    ck_assert_int_eq(outcome.status, 1);
    assert_contains(outcome.err, reason);
    assert_contains(outcome.err, "profile_start --interval 0");
    ask(pid, "profile_start --interval 0");
    json_t *leaks = ask(pid, "leaks");
    ck_assert_str_eq(json_get_text(leaks, "coverage"), "tracked");
    assert_contains(notes_of(leaks), reason);
}
