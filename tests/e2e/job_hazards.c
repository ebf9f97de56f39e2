/* The jobs on other allocators, without root, and in hosts that get in their way. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "common/units.h"
#include "tests/support/allocators.h"
#include "tests/support/attaching.h"
#include "tests/support/cgroup.h"
#include "tests/support/guest.h"
#include "tests/support/jobs.h"

#define RESTIVE(options) "HPCMD_OPTIONS=" options " " HOSTS "restive"
#define WITHOUT_DUMP "stats.json\nsummary.json\ntimeline.json\n"

static void order(struct host *host, const char *line)
{
    ck_assert_str_eq(host_ask(host, line), "0");
}

/* Returns the folder of the new set. */
static const char *write_set(pid_t pid)
{
    int64_t before = jobs_counter(pid, "evidence_written");
    ask(pid, "set dump_at=1");
    eventually(jobs_counter(pid, "evidence_written") == before + 1);
    return json_get_text(ask(pid, "set dump_at=off"), "last_evidence");
}

static int64_t retained_in(const char *set, const char *global)
{
    const json_t *result = parse(hpcmd("analyze %s --json", set).out);
    return figure(named(result, "holders", global), "retained_bytes");
}

START_TEST(the_sampler_and_the_trim_work_on_each_allocator_that_counts)
{
    for (const struct subject *subject = JEMALLOC; subject->counts_blocks; subject++) {
        struct host host = subject_start(subject);
        host_ask(&host, "fill");
        int64_t in_use = figure(parse(host_ask(&host, "drop")), "in_use_bytes");
        int64_t before = kernel_figure(host.pid, "status", "VmRSS");
        const char *notes = notes_of(ask(host.pid, "set timeline=1h trim_interval=20ms"));
        bool in_part = subject_trims_in_part(subject);
        ck_assert_int_eq(strstr(notes, "larger than its own") != NULL, in_part);
        /* What cannot be predicted is tried again and again. */
        eventually(in_part ? jobs_counter(host.pid, "auto_trims") >= 1
                           : jobs_counter(host.pid, "auto_trims") == 1);
        int64_t fall = before - kernel_figure(host.pid, "status", "VmRSS");
        ck_assert_msg(in_part || fall > (int64_t)(45 * MIB), "%s: %ld", subject->name, fall);
        assert_near(jobs_counter(host.pid, "auto_trim_released_bytes"), fall, 2 * MIB);
        const json_t *column = jobs_column(ask(host.pid, "timeline"), "heap_in_use_bytes");
        assert_near(json_integer_value(json_array_get(column, 0)), in_use, MIB);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(set_says_how_little_a_trim_can_do_on_mimalloc)
{
    struct host host = subject_start(END - 1);
    assert_contains(notes_of(ask(host.pid, "set trim_interval=10ms")), "mimalloc gives back only");
    eventually(jobs_counter(host.pid, "auto_trims_deferred") >= 2);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(evidence_has_a_dump_on_each_known_allocator_and_elsewhere_says_how_to_get_one)
{
    for (const struct subject *subject = JEMALLOC; subject < END; subject++) {
        struct host host = subject_start(subject);
        host_ask(&host, "fill");
        ask(host.pid, "set dump_dir=sets");
        ck_assert_int_eq(retained_in(write_set(host.pid), "blocks"), 64 * MIB);
        ck_assert_int_eq(host_finish(&host), 0);
    }
    struct host host = subject_start(&(struct subject){.library = BUMP_MALLOC});
    ask(host.pid, "set dump_dir=sets");
    const char *set = write_set(host.pid);
    ck_assert_str_eq(shell("ls %s", set).out, WITHOUT_DUMP);
    assert_contains(hpcmd("analyze %s", set).out, "only while the profiler runs");
    assert_contains(notes_of(ask(host.pid, "set dump_at=1G")), "option profile");
}

START_TEST(a_counter_of_tcmalloc_that_is_below_zero_is_absent)
{
    struct host host = host_start("RACY=1 LD_PRELOAD=" BUMP_TCMALLOC ":" AGENT " " HOSTS "idle");
    const json_t *info = ask(host.pid, "malloc_info");
    ck_assert_ptr_null(json_object_get(info, "in_use_bytes"));
    ck_assert_ptr_null(json_object_get(info, "system_bytes"));
    ck_assert_int_eq(figure(info, "free_bytes"), 16 * KIB);
    ck_assert_ptr_null(json_object_get(ask(host.pid, "sample"), "heap_in_use_bytes"));
    ck_assert_ptr_null(json_object_get(ask(host.pid, "native_stats"), "heap_in_use_bytes"));
}

START_TEST(free_bytes_are_absent_while_jemalloc_counts_more_in_blocks_than_in_pages)
{
    ck_assert_int_eq(
        shell("echo 'int mallctl(const char *name, long *out, void *a, void *b, long c) { "
              "int status = ((int (*)())dlsym(RTLD_NEXT, \"mallctl\"))(name, out, a, b, c); "
              "if (!strcmp(name, \"stats.active\")) *out = 0; return status; }' | "
              "cc -shared -fPIC -D_GNU_SOURCE -include dlfcn.h -include string.h -x c - -o racy.so")
            .status,
        0);
    struct host host =
        host_start("LD_PRELOAD=./racy.so:%s:" AGENT " " HOSTS "idle", JEMALLOC->library);
    /* With its mallctl() in another module, it passes for a second allocator. */
    const json_t *heap =
        json_array_get(json_object_get(ask(host.pid, "native_stats"), "other_allocators"), 0);
    ck_assert_int_gt(figure(heap, "heap_in_use_bytes"), 0);
    ck_assert_ptr_null(json_object_get(heap, "heap_free_bytes"));
}

START_TEST(a_host_that_is_not_root_leaves_evidence_of_its_own)
{
    require_root();
    attaching_copy_programs("leaker");
    struct host host = host_start(AS_NOBODY "./hpcmd run dump_dir=sets -- ./leaker");
    host_ask(&host, "leak 8");
    const char *set = write_set(host.pid);
    ck_assert_str_eq(shell("stat -c %%U sets %s %s/* | uniq", set, set).out, "nobody\n");
    assert_near(retained_in(set, "open_orders"), 8 * MIB, MIB / 8);
    assert_contains(shell(AS_NOBODY "./hpcmd analyze sets").out, "open_orders");
}

START_TEST(set_warns_once_a_host_has_put_its_folder_or_proc_out_of_reach)
{
    require_root();
    ck_assert_int_eq(shell("mkdir -m 755 roots && mkdir -m 777 ours").status, 0);
    struct host host = host_start(RESTIVE("dump_at=1G,dump_dir=roots"));
    ck_assert_str_eq(notes_of(ask(host.pid, "set")), "");
    order(&host, "grow 2");
    order(&host, "drop");
    assert_contains(notes_of(ask(host.pid, "set")), "cannot write into");
    ck_assert_str_eq(notes_of(ask(host.pid, "set dump_dir=ours")), "");
    ck_assert_int_eq(retained_in(write_set(host.pid), "newest_block"), 2 * MIB / 32 * 24);

    host = host_start(RESTIVE("trim_interval=1h"));
    order(&host, "chroot");
    assert_contains(notes_of(ask(host.pid, "set")), "the jobs cannot see");
}

START_TEST(a_link_of_another_user_does_not_steer_the_evidence)
{
    require_root();
    ck_assert_int_eq(shell("mkdir private && ln -s private ours").status, 0);
    struct host host = host_start(LEAKER("dump_dir=later"));
    ck_assert_int_eq(shell(AS_NOBODY "ln -s private later").status, 0);
    ask(host.pid, "set dump_dir=ours");
    assert_contains(hpcmd("%d set dump_dir=later/", host.pid).err, "a link of another user");
    assert_contains(hpcmd("%d set dump_dir=later/sets", host.pid).err, "a link of another user");

    ask(host.pid, "set dump_at=10M dump_dir=planted");
    ck_assert_int_eq(shell(AS_NOBODY "ln -s private planted").status, 0);
    host_ask(&host, "leak 12");
    eventually(jobs_counter(host.pid, "evidence_failed") == 1);
    ck_assert_str_eq(shell("ls private").out, "");
    ask(host.pid, "set dump_at=off dump_dir=ours/sets");
    write_set(host.pid);
    ck_assert_int_eq(shell("ls private/sets/*/heap.capture").status, 0);
}

START_TEST(a_set_that_was_renamed_is_out_of_the_rotation)
{
    struct host host = host_start(LEAKER("dump_dir=sets,dump_keep=1"));
    const char *first = write_set(host.pid);
    ck_assert_int_eq(
        shell("cp -a %s %s.keep && cp -a %s sets/hpcmd-leaker-friday", first, first, first).status,
        0);
    write_set(host.pid);
    ck_assert_int_ne(access(first, F_OK), 0);
    ck_assert_str_eq(shell("ls sets/*/heap.capture | wc -l").out, "3\n");
}

START_TEST(a_host_that_cuts_every_dump_short_neither_loops_nor_loses_its_older_sets)
{
    struct host host = host_start(RESTIVE("dump_dir=sets,dump_keep=2"));
    const char *older = write_set(host.pid);
    ask(host.pid, "set dump_at=44M log=log");
    order(&host, "pester");
    order(&host, "grow 48");
    /* By the log, since no connection lasts. */
    eventually(atoi(shell("grep -c 'wrote evidence' log").out) >= 3);
    usleep(600000);
    ck_assert_str_eq(shell("grep -c 'wrote evidence' log").out, "3\n");
    ck_assert_int_eq(shell("ls %s/heap.capture", older).status, 0);
}

static int64_t cached_bytes(const char *path, size_t size)
{
    size_t page = (size_t)getpagesize();
    unsigned char *pages = calloc(size / page + 1, 1);
    ck_assert_int_eq(
        mincore(mmap(NULL, size, PROT_READ, MAP_SHARED, open(path, O_RDONLY), 0), size, pages), 0);
    size_t count = 0;
    for (size_t i = 0; i < size / page; i++) {
        count += pages[i] & 1;
    }
    free(pages);
    return (int64_t)(count * page);
}

START_TEST(a_dump_keeps_at_most_a_quarter_of_the_room_in_the_page_cache)
{
    struct host host = cgroup_start_host(100 * MIB, LEAKER("dump_dir=sets"));
    int64_t kills = cgroup_oom_kills();
    host_ask(&host, "crumbs 64");
    const char *dump = text("%s/heap.capture", write_set(host.pid));
    int64_t size = atol(shell("stat -c %%s %s", dump).out);
    ck_assert_int_gt(size, 12 * MIB);
    ck_assert_int_le(cached_bytes(dump, size), 9 * MIB);
    ck_assert_int_eq(host_finish(&host), 0);
    ck_assert_int_eq(cgroup_oom_kills(), kills);
}

START_TEST(jobs_do_not_keep_waiting_for_a_lock_that_is_stuck)
{
    struct host host = host_start(RESTIVE(""));
    order(&host, "jam");
    ask(host.pid, "set timeline=100ms trim_interval=100ms");
    /* Only the first may wait, for 2 s. */
    eventually(jobs_counter(host.pid, "samples") >= 5);
    const json_t *counters = json_object_get(ask(host.pid, "set"), "counters");
    ck_assert_double_lt(json_number_value(json_object_get(counters, "sampler_ms")), 8000);
    ck_assert_int_eq(figure(counters, "auto_trims_skipped"), 0);
    ck_assert_int_ge(figure(counters, "auto_trims_deferred"), 1);
    order(&host, "unjam");
    ask(host.pid, "malloc_info");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(threads_of_a_forked_child_may_all_add_its_first_event)
{
    struct host host = host_start(RESTIVE("timeline=1h"));
    eventually(jobs_counter(host.pid, "samples") == 1);
    order(&host, "fork");
}

int main(void)
{
    cgroup_create();
    int status =
        RUN_TESTS(the_sampler_and_the_trim_work_on_each_allocator_that_counts,
                  set_says_how_little_a_trim_can_do_on_mimalloc,
                  evidence_has_a_dump_on_each_known_allocator_and_elsewhere_says_how_to_get_one,
                  a_counter_of_tcmalloc_that_is_below_zero_is_absent,
                  free_bytes_are_absent_while_jemalloc_counts_more_in_blocks_than_in_pages,
                  a_host_that_is_not_root_leaves_evidence_of_its_own,
                  set_warns_once_a_host_has_put_its_folder_or_proc_out_of_reach,
                  a_link_of_another_user_does_not_steer_the_evidence,
                  a_set_that_was_renamed_is_out_of_the_rotation,
                  a_host_that_cuts_every_dump_short_neither_loops_nor_loses_its_older_sets,
                  a_dump_keeps_at_most_a_quarter_of_the_room_in_the_page_cache,
                  jobs_do_not_keep_waiting_for_a_lock_that_is_stuck,
                  threads_of_a_forked_child_may_all_add_its_first_event);
    cgroup_remove();
    return status;
}
