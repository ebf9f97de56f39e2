/* Swap and hugetlb pages. Making them changes the machine, so this runs only in the emulator. */
#include <stdlib.h>

#include "common/array.h"
#include "common/units.h"
#include "tests/support/guest.h"
#include "tests/support/mixed.h"

#define POOL_BYTES (384 * MIB)
#define WRITER_BYTES (32 * MIB)

static void change_machine(const char *script)
{
    ck_assert_msg(access("/emulator/java", F_OK) == 0, "this test is only for the emulator");
    struct outcome outcome = shell("%s", script);
    ck_assert_msg(outcome.status == 0, "%s: %s", script, outcome.err);
}

static void reserve_huge_pages(uint64_t bytes)
{
    change_machine(text("size=$(awk '/^Hugepagesize/ { print $2 * 1024 }' /proc/meminfo) && "
                        "echo $((%lu / size)) >/proc/sys/vm/nr_hugepages",
                        bytes));
}

static void check_leaks(struct host *host)
{
    json_t *leaks = ask(host->pid, "leaks");
    ck_assert_str_eq(text("%ld %ld", figure(leaks, "leaked_blocks"), figure(leaks, "leaked_bytes")),
                     host_read(host));
}

START_TEST(free_pages_in_swap_count_for_a_trim_and_pointers_in_swap_are_followed)
{
    change_machine("busybox insmod /modules/optional/brd.ko rd_nr=1 rd_size=131072 && "
                   "busybox mkswap /dev/ram0 && busybox swapon /dev/ram0");
    struct host host = host_start(HOSTS "mixed 1 leaky wiped page_out page_out_live");
    ck_assert_int_gt(kernel_figure(host.pid, "status", "VmSwap"), 8 * MIB);
    assert_near(figure(mixed_check_parts(host.pid), "swap_bytes"),
                kernel_figure(host.pid, "status", "VmSwap"), MIB);
    check_leaks(&host);
    ck_assert_int_gt(mixed_check_trim(host.pid), 14 * MIB);
    ck_assert_int_eq(host_finish(&host), 0);

    /* Without its pagemap, a process cannot tell which of its pages are in swap. */
    host = host_start(HOSTS "mixed 1 leaky wiped page_out page_out_live drop_root");
    mixed_check_parts(host.pid);
    json_t *dry_run = ask(host.pid, "trim --dry-run");
    assert_contains(notes_of(dry_run), "in swap");
    check_leaks(&host);
    dry_run = ask(host.pid, "trim --dry-run");
    int64_t before = kernel_figure(host.pid, "smaps_rollup", "Anonymous");
    ask(host.pid, "trim");
    assert_near(before - kernel_figure(host.pid, "smaps_rollup", "Anonymous"),
                figure(dry_run, "reclaimable_bytes"), MIB);
    ck_assert_int_eq(host_finish(&host), 0);
    change_machine("busybox swapoff /dev/ram0");
}
END_TEST

START_TEST(a_heap_on_hugetlb_pages_has_true_figures)
{
    reserve_huge_pages(POOL_BYTES);
    static const char *const conditions[] = {"leaky", "leaky threaded drop_root"};
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        struct host host =
            host_start("GLIBC_TUNABLES=glibc.malloc.hugetlb=2 " HOSTS "mixed 1 %s", conditions[i]);
        int64_t huge_bytes = figure(mixed_check_parts(host.pid), "hugetlb_bytes");
        ck_assert_int_gt(huge_bytes, 16 * MIB);
        ck_assert_int_eq(huge_bytes, kernel_figure(host.pid, "status", "HugetlbPages"));
        json_t *finding = find_entry(ask(host.pid, "diagnose"), "findings", "kind", "hugetlb");
        ck_assert_ptr_nonnull(finding);
        ck_assert_int_eq(figure(finding, "bytes"), huge_bytes);
        check_leaks(&host);
        ck_assert_int_lt(mixed_check_trim(host.pid), MIB);
        ck_assert_int_eq(kernel_figure(host.pid, "status", "HugetlbPages"), huge_bytes);
        ck_assert_int_eq(host_finish(&host), 0);
    }
    reserve_huge_pages(0);
}
END_TEST

/* A write to a page that a snapshot shares needs another from the pool. If there is none, the
 * owner of the reservation takes the page from the snapshot, and any other process gets SIGBUS. */
START_TEST(a_process_that_a_full_pool_of_huge_pages_would_kill_gets_no_snapshot)
{
    static const char *const kinds[] = {"unreserved", "worker"};
    reserve_huge_pages(WRITER_BYTES);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct host host = host_start(HOSTS "huge_writer %s %lu", kinds[i], WRITER_BYTES);
        pid_t pid = atoi(host_read(&host));
        struct outcome outcome = hpcmd("%d leaks", pid);
        ck_assert_msg(outcome.status == 1, "%s: %s", kinds[i], outcome.out);
        assert_contains(outcome.err, "SIGBUS");
        ck_assert_int_eq(figure(ask(pid, "leaks --force"), "leaked_blocks"), 0);
        ck_assert_str_eq(host_ask(&host, "write"), "ok");
        ck_assert_int_eq(host_finish(&host), 0);
    }
    reserve_huge_pages(0);
}
END_TEST

/* The dump has more contents than the pipes hold, so the snapshot lasts until it is read. */
static const char *write_during_dump(struct host *host)
{
    struct host client = host_spawn(
        "sh -c '" HPCMD " %d heap_dump - --contents 2>notes | { read go <&3; cat >dump; }' 3<&0",
        host->pid);
    eventually(snapshot_of(host->pid) != 0);
    ck_assert_str_eq(host_ask(host, "write"), "ok");
    ck_assert_int_eq(host_finish(&client), 0);
    return shell("cat notes").out;
}

START_TEST(huge_pages_that_their_owner_takes_from_the_snapshot_are_reported)
{
    reserve_huge_pages(2 * WRITER_BYTES);
    struct host host = host_start(HOSTS "huge_writer owner %lu", WRITER_BYTES);
    host_read(&host);
    ck_assert_int_eq(figure(ask(host.pid, "leaks"), "leaked_blocks"), 0);
    ck_assert_ptr_null(strstr(write_during_dump(&host), "hugetlb"));
    reserve_huge_pages(WRITER_BYTES);
    assert_contains(write_during_dump(&host), "32.0 MiB of hugetlb pages");
    ck_assert_int_eq(host_finish(&host), 0);
    reserve_huge_pages(0);
}
END_TEST

int main(void)
{
    return RUN_TESTS(free_pages_in_swap_count_for_a_trim_and_pointers_in_swap_are_followed,
                     a_heap_on_hugetlb_pages_has_true_figures,
                     a_process_that_a_full_pool_of_huge_pages_would_kill_gets_no_snapshot,
                     huge_pages_that_their_owner_takes_from_the_snapshot_are_reported);
}
