/* Dumps and histograms have the types and members of the source, and a dump keeps its owners. */
/* also: sanitized */
#include <stdlib.h>

#include "tests/support/cores.h"
#include "tests/support/made_heap.h"
#include "tests/support/visualvm.h"

/* Without AVX-512's upper registers, which the hosts do not clear, no stale pointer is left. */
#define ENVIRONMENT "GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512VL,-AVX512F " PRELOAD

/* As in the host. A route and a Ticket have one size. */
enum {
    ROUTES = 3000,
    TICKETS = 2000,
    JOBS = 1500,
    PEERS = 40
};

static struct host start_copy(const char *name)
{
    ck_assert_int_eq(shell("cp " HOSTS "%s program", name).status, 0);
    return host_start(ENVIRONMENT "$PWD/program");
}

static size_t count_seen(const struct seen_dump *dump, const char *class_name, const char *fields)
{
    size_t count = 0;
    for (size_t i = 0; i < dump->blocks.count; i++) {
        count += strcmp(dump->blocks.items[i].class_name, class_name) == 0 &&
                 strcmp(dump->blocks.items[i].fields, fields) == 0;
    }
    return count;
}

static struct seen_dump check_in_visualvm(struct host *host, const char *options)
{
    json_t *result = ask(host->pid, "heap_dump out.hprof --overwrite %s", options);
    ck_assert_str_eq(notes_of(result), "");
    struct seen_dump dump = visualvm_read("out.hprof");
    ck_assert_int_eq(dump.blocks.count, figure(result, "blocks"));
    ck_assert_int_eq(dump.bytes, figure(result, "bytes"));
    ck_assert_uint_eq(count_seen(&dump, "struct route", "label next"), ROUTES - 1);
    ck_assert_uint_eq(count_seen(&dump, "Ticket", "prices"), TICKETS);
    ck_assert_uint_eq(count_seen(&dump, "struct job", "command link.next link.prev"), JOBS - 2);
    ck_assert_uint_eq(count_seen(&dump, "struct store", "batch buckets routes tree"), 1);
    ck_assert_uint_eq(count_seen(&dump, "struct peer[]", ""), 1);
    const struct seen_root *net = seen_root(&dump, "global.g_net");
    ck_assert_str_eq(net->fields, "g_net.peers");
    ck_assert_int_eq(net->retained, host_number(host, "peers") + host_number(host, "inbox"));
    return dump;
}

START_TEST(visualvm_sees_types_and_members_and_the_same_sizes)
{
    struct host host = start_copy("owning");
    check_in_visualvm(&host, "");
    /* A large text has a type, but only an array of bytes has a place for its contents. */
    struct seen_dump dump = check_in_visualvm(&host, "--contents");
    size_t texts = 0;
    for (size_t i = 0; i < dump.blocks.count; i++) {
        texts += strncmp(dump.blocks.items[i].contents, "7474747474747474", 16) == 0;
    }
    /* The two more are the configuration's and the thread's. */
    ck_assert_uint_eq(texts, ROUTES + JOBS + PEERS + 2);

    ask(host.pid, "heap_dump plain.hprof --no-types");
    ck_assert_int_eq(shell("grep -q 'struct route' plain.hprof").status, 1);
}
END_TEST

static void assert_same(const json_t *live, const json_t *saved, const char *key)
{
    ck_assert_uint_gt(json_array_size(json_object_get(live, key)), 0);
    ck_assert_msg(json_equal(json_object_get(live, key), json_object_get(saved, key)),
                  "%s: %.1500s\nbut %.1500s", key, shown(json_object_get(live, key)),
                  shown(json_object_get(saved, key)));
}

static void check_owners(const char *program)
{
    struct host host = start_copy(program);
    ask(host.pid, "heap_dump typed.hprof.gz --contents --overwrite");
    ask(host.pid, "heap_dump plain.hprof --no-types --overwrite");
    json_t *typed = ask(host.pid, "holders --depth 1000");
    json_t *plain = ask(host.pid, "holders --depth 1000 --no-types");
    json_t *histogram = ask(host.pid, "heap_histogram");
    ck_assert(!json_equal(json_object_get(typed, "owners"), json_object_get(plain, "owners")));
    assert_same(typed, analyzed("typed.hprof.gz --depth 1000"), "owners");
    assert_same(typed, analyzed("plain.hprof --depth 1000"), "owners");
    assert_same(plain, analyzed("typed.hprof.gz --depth 1000 --no-types"), "owners");

    host_finish(&host);
    ck_assert_int_eq(unlink("program"), 0);
    json_t *saved = analyzed("typed.hprof.gz --depth 1000");
    assert_same(typed, saved, "owners");
    assert_same(typed, saved, "holders");
    assert_same(histogram, saved, "types");
    assert_same(plain, analyzed("typed.hprof.gz --depth 1000 --no-types"), "owners");
    assert_same(plain, analyzed("plain.hprof --depth 1000"), "owners");
}

START_TEST(a_dump_has_the_owners_of_its_process_also_when_the_program_is_gone)
{
    check_owners("owning");
    check_owners("contained");
}
END_TEST

START_TEST(saved_owners_are_not_trusted)
{
    struct host host = start_copy("owning");
    ask(host.pid, "heap_dump out.hprof");
    host_finish(&host);
    /* Each replacement is as long as what it replaces. */
    ck_assert_int_eq(shell("rm program; export LC_ALL=C; "
                           "sed 's/g_app->store/g_\\\\u001b[31m/g' out.hprof >escape.hprof; "
                           "sed 's/\"blocks\":3000,/\"blocks\":-300,/g; "
                           "s/\"blocks\":6000,/\"blocks\":9999,/g' out.hprof >sums.hprof")
                         .status,
                     0);
    struct outcome outcome = hpcmd("analyze escape.hprof");
    assert_contains(outcome.out, "g_\\x1b[31m");
    ck_assert_ptr_null(strchr(outcome.out, '\033'));
    outcome = hpcmd("analyze sums.hprof");
    ck_assert_int_eq(outcome.status, 1);
    assert_contains(outcome.err, "sums.hprof is damaged");
}
END_TEST

START_TEST(without_a_temporary_file_the_dump_is_plain_and_says_so)
{
    struct host host = start_copy("owning");
    struct outcome outcome = shell("TMPDIR=absent " HPCMD " %d heap_dump - >out.hprof", host.pid);
    ck_assert_int_eq(outcome.status, 0);
    assert_contains(outcome.err, "the dump has no types from debug information: cannot make a "
                                 "temporary file in absent");
    ck_assert_int_eq(figure(named(analyzed("out.hprof"), "types", "Ticket"), "blocks"), TICKETS);
    ck_assert_int_eq(shell("TMPDIR=. " HPCMD " %d heap_dump - | grep -a Ticket", host.pid).status,
                     0);
    ck_assert_str_eq(shell("ls -A").out, "out.hprof\nprogram\n");
}
END_TEST

static void assert_has_types(const json_t *histogram)
{
    ck_assert_int_eq(figure(named(histogram, "types", "struct route"), "blocks"), ROUTES);
    ck_assert_int_eq(figure(named(histogram, "types", "Ticket"), "blocks"), TICKETS);
}

START_TEST(a_histogram_tells_two_structs_of_one_size_apart)
{
    struct host host = start_copy("owning");
    json_t *typed = ask(host.pid, "heap_histogram");
    json_t *plain = ask(host.pid, "heap_histogram --no-types");
    assert_has_types(typed);
    ck_assert_int_ge(figure(named(plain, "types", "malloc(56)"), "blocks"), ROUTES + TICKETS);
    ck_assert_int_eq(figure(typed, "bytes"), figure(plain, "bytes"));
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach (typed, key, value) {
        ck_assert_msg(json_object_get(plain, key) != NULL, "%s is new", key);
    }
    ck_assert_uint_eq(json_object_size(typed), json_object_size(plain));
    assert_has_types(ask(host.pid, "heap_histogram --outside"));
    assert_has_types(parse(hpcmd("%s heap_histogram --json", core_by_gcore(host.pid)).out));
}
END_TEST

/* The agent's timeline says which command it ran. */
START_TEST(a_histogram_takes_a_dump_only_where_a_debug_file_is_found)
{
    ck_assert_int_eq(shell("objcopy --only-keep-debug " HOSTS
                           "owning away && cp away bare.debug && "
                           "objcopy -S --add-gnu-debuglink=bare.debug " HOSTS "owning bare && "
                           "rm bare.debug")
                         .status,
                     0);
    struct host host = host_start(ENVIRONMENT "$PWD/bare");
    named(ask(host.pid, "heap_histogram"), "types", "malloc(56)");
    json_t *timeline = ask(host.pid, "timeline");
    named(timeline, "events", "heap_histogram");
    ck_assert_ptr_null(find_entry(timeline, "events", "name", "heap_dump"));
    ck_assert_int_eq(rename("away", "bare.debug"), 0);
    assert_has_types(ask(host.pid, "heap_histogram"));
}
END_TEST

int main(void)
{
    return RUN_TESTS(visualvm_sees_types_and_members_and_the_same_sizes,
                     a_dump_has_the_owners_of_its_process_also_when_the_program_is_gone,
                     saved_owners_are_not_trusted,
                     without_a_temporary_file_the_dump_is_plain_and_says_so,
                     a_histogram_tells_two_structs_of_one_size_apart,
                     a_histogram_takes_a_dump_only_where_a_debug_file_is_found);
}
