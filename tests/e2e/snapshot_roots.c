/* Memory that fork() wipes, or whose page tables it does not copy, still holds its blocks. */
#include <sys/syscall.h>

#include "common/array.h"
#include "common/units.h"
#include "tests/support/results.h"

#define HOST PRELOAD HOSTS "special_pages"

static json_t *assert_leaks(const struct host *host, int64_t blocks)
{
    json_t *result = parse(hpcmd("%d leaks --json", host->pid).out);
    ck_assert_msg(figure(result, "leaked_blocks") == blocks, "%s", shown(result));
    return result;
}

static void assert_no_note(const json_t *result, const char *words)
{
    ck_assert_msg(json_object_get(result, "notes") == NULL || !strstr(notes_of(result), words),
                  "%s", shown(result));
}

START_TEST(wiped_memory_holds_its_blocks_even_if_read_only_and_not_dumpable)
{
    for (int variant = 0; variant < 4; variant++) {
        struct host host = host_start(HOST);
        host_ask(&host, "private 64");
        host_ask(&host, "forbid_huge 64");
        host_ask(&host, "hold 1000");
        host_number(&host, "wipe %d", variant % 2);
        if (variant >= 2) {
            host_ask(&host, "drop_root 65534");
        }
        assert_no_note(assert_leaks(&host, 0), "MADV_WIPEONFORK");
    }
}
END_TEST

START_TEST(a_wiped_heap_block_holds_its_blocks_only_while_it_is_held)
{
    struct host host = host_start(HOST);
    host_ask(&host, "allocate 64");
    host_ask(&host, "hold 100");
    host_ask(&host, "wipe 0");
    assert_leaks(&host, 0);
    host_ask(&host, "forget");
    assert_leaks(&host, 101);
}
END_TEST

START_TEST(more_wiped_memory_than_is_copied_is_read_from_the_host_or_noted)
{
    struct host host = host_start(HOST);
    host_ask(&host, "private 40");
    host_ask(&host, "touch 4");
    host_ask(&host, "hold 1000");
    host_ask(&host, "wipe 0");
    assert_contains(notes_of(assert_leaks(&host, 0)),
                    "24.0 MiB marked MADV_WIPEONFORK was read from the running process");
    host_ask(&host, "drop_root 65534");
    const json_t *result = parse(hpcmd("%d leaks --json", host.pid).out);
    assert_near(figure(result, "leaked_blocks"), 600, 1);
    assert_contains(notes_of(result), "MADV_WIPEONFORK is not in the snapshot");
    assert_no_note(result, "was read from the running process");
}
END_TEST

static struct host start_sharing(const char *launcher, const char *step, int blocks, bool drops)
{
    struct host host = host_start("%s " HOST, launcher);
    host_ask(&host, step);
    host_number(&host, "hold %d", blocks);
    if (drops) {
        host_ask(&host, "drop_root 65534");
    }
    return host;
}

/* Returns the result. */
static json_t *check_shared(struct host *host, int64_t leaks)
{
    int64_t bytes = host_number(host, "file_bytes");
    json_t *result = assert_leaks(host, leaks);
    ck_assert_int_eq(host_number(host, "file_bytes"), bytes);
    ck_assert_int_eq(host_finish(host), 0);
    return result;
}

START_TEST(shared_memory_holds_its_blocks_and_gains_no_page_whatever_the_rights)
{
    const char *launchers[] = {"", text(HOSTS "filtered kill %d env", SYS_mincore),
                               text(HOSTS "filtered deny %d env", SYS_mincore)};
    const char *steps[] = {"shared 16", "nameless 16"};
    for (size_t i = 0; i < 4 * COUNT_OF(launchers); i++) {
        struct host host = start_sharing(launchers[i / 4], steps[i % 2], 100, i % 4 >= 2);
        const json_t *result = check_shared(&host, 0);
        /* Only mincore() can vouch for the pages that the host has not mapped. */
        if (i == 0 || i == 1 || i == 3) {
            assert_no_note(result, "shared memory");
        } else {
            assert_contains(notes_of(result), "of shared memory was not read");
        }
    }
}
END_TEST

START_TEST(scattered_shared_pages_are_all_read)
{
    const char *launchers[] = {"", text(HOSTS "filtered kill %d env", SYS_mincore)};
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        struct host host = start_sharing(launchers[i], "nameless 256", 9000, false);
        int64_t bytes = host_number(&host, "file_bytes");
        assert_leaks(&host, 0);
        ck_assert_int_eq(host_number(&host, "file_bytes"), bytes);
    }
}
END_TEST

START_TEST(with_no_call_left_only_full_shared_memory_is_read)
{
    const char *launcher = text(HOSTS "filtered kill %d,%d env", SYS_mincore, SYS_move_pages);
    struct host host = start_sharing(launcher, "nameless 1", 1000, true);
    assert_no_note(check_shared(&host, 0), "shared memory");
    host = start_sharing(launcher, "nameless 16", 100, true);
    int64_t bytes = host_number(&host, "file_bytes");
    assert_contains(notes_of(parse(hpcmd("%d leaks --json", host.pid).out)),
                    "16.0 MiB of shared memory was not read");
    ck_assert_int_eq(host_number(&host, "file_bytes"), bytes);
}
END_TEST

int main(void)
{
    return RUN_TESTS(wiped_memory_holds_its_blocks_even_if_read_only_and_not_dumpable,
                     a_wiped_heap_block_holds_its_blocks_only_while_it_is_held,
                     more_wiped_memory_than_is_copied_is_read_from_the_host_or_noted,
                     shared_memory_holds_its_blocks_and_gains_no_page_whatever_the_rights,
                     scattered_shared_pages_are_all_read,
                     with_no_call_left_only_full_shared_memory_is_read);
}
