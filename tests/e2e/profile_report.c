/* What the CLI makes of a profile: names, text, and files that other tools read. */
/* also: sanitized */
#include <stdlib.h>

#include "cli/symbols/stack.h"
#include "tests/support/known_sites.h"

static json_t *site_of(const json_t *result, int64_t live_bytes)
{
    size_t i = 0;
    json_t *site = NULL;
    json_array_foreach (json_object_get(result, "sites"), i, site) {
        if (figure(site, "live_bytes") == live_bytes) {
            return site;
        }
    }
    ck_abort_msg("no site has %ld live bytes", (long)live_bytes);
    return NULL;
}

static json_t *frame_of(const json_t *result, int64_t live_bytes, size_t depth)
{
    return json_array_get(json_object_get(site_of(result, live_bytes), "frames"), depth);
}

#define assert_function(result, live_bytes, depth, name)                                           \
    ck_assert_str_eq(json_get_text(frame_of(result, live_bytes, depth), "function"), name)

/* With runs of spaces as one. */
static char *squeezed(const char *command)
{
    struct outcome outcome = shell("%s >raw && tr -s ' ' <raw", command);
    ck_assert_msg(outcome.status == 0, "%s: %s", command, outcome.err);
    return outcome.out;
}

static char *dump_text(const struct host *host, const char *options)
{
    return squeezed(text(HPCMD " %d profile_dump %s", host->pid, options));
}

static char *pprof(const char *options)
{
    return squeezed(text("HOME=$PWD go tool pprof %s out.pb.gz", options));
}

static void assert_flat(const char *options, const char *function, const char *amount)
{
    pprof(text("-top -nodefraction=0 %s", options));
    ck_assert_str_eq(shell("awk '$6 == \"%s\" { printf \"%%s\", $1 }' raw", function).out, amount);
}

static int64_t folded_total(const char *path)
{
    return strtoll(shell("awk '{ sum += $NF } END { print sum }' %s", path).out, NULL, 10);
}

START_TEST(frames_have_inlined_functions_files_lines_and_demangled_names)
{
    json_t *lines = NULL;
    json_t *result = ask(known_sites_profiled(KNOWN_SITES, &lines).pid, "profile_dump");
    assert_function(result, 300000, 0, "inner");
    assert_function(result, 300000, 1, "outer");
    assert_function(result, 300000, 2, "main");
    ck_assert(json_get_flag(frame_of(result, 300000, 0), "inlined"));
    ck_assert(!json_get_flag(frame_of(result, 300000, 1), "inlined"));
    ck_assert_int_eq(figure(frame_of(result, 300000, 0), "line"), figure(lines, "inner"));
    ck_assert_int_eq(figure(frame_of(result, 300000, 1), "line"), figure(lines, "outer"));
    assert_contains(json_get_text(frame_of(result, 300000, 0), "file"), "hosts/known_sites.cc");
    ck_assert_str_eq(json_get_text(frame_of(result, 300000, 0), "module"), KNOWN_SITES);
    assert_function(result, 7001, 0, "store::cache::fill");
    assert_function(result, 7002, 0, "store::index::grow");
    assert_function(result, 7003, 0, "shop::make_label(unsigned long)");
}
END_TEST

/* The hook of dlclose() is on the stack while a library's destructor runs. */
START_TEST(no_stack_shows_the_agent_whether_preloaded_or_attached)
{
    ck_assert_int_eq(shell("echo 'void *malloc(unsigned long), *kept; __attribute__((destructor)) "
                           "void bye(void) { kept = malloc(7777); }' | "
                           "gcc -shared -fPIC -x c - -o plugin.so")
                         .status,
                     0);
    static const char *const hosts[] = {PRELOAD KNOWN_SITES, KNOWN_SITES};
    for (size_t i = 0; i < sizeof hosts / sizeof *hosts; i++) {
        struct host host = host_start("%s", hosts[i]);
        ask(host.pid, "profile_start --interval 0");
        host_ask(&host, "unload");
        json_t *result = ask(host.pid, "profile_dump");
        assert_function(result, 7777, 0, "bye");
        char *stack = json_dumps(site_of(result, 7777), 0);
        assert_contains(stack, "\"main\"");
        ck_assert_msg(strstr(stack, "libhpcmd") == NULL && strstr(stack, "/fd/") == NULL, "%.3000s",
                      stack);
    }
}
END_TEST

START_TEST(the_calls_of_an_unrolled_loop_are_one_site)
{
    ck_assert_str_eq(
        shell("objdump --disassemble=keep_tables " KNOWN_SITES " | grep -c '<malloc@'").out, "4\n");
    json_t *result = ask(known_sites_profiled(KNOWN_SITES, NULL).pid, "profile_dump");
    json_t *site = site_of(result, 1000000);
    ck_assert_int_eq(figure(site, "live_blocks"), 100);
    ck_assert_int_eq(figure(site, "allocated_bytes"), 1000000);
    ck_assert_int_le(figure(site, "mean_age_ms"), figure(site, "oldest_ms"));
    ck_assert_int_le(figure(site, "oldest_ms"), figure(result, "profiled_ms") + 1000);
}
END_TEST

START_TEST(the_table_ranks_sites_and_begins_each_at_the_programs_own_code)
{
    struct host host = known_sites_profiled(KNOWN_SITES, NULL);
    char *all = dump_text(&host, "");
    assert_contains(all, "every allocation, 0 dropped\n");
    assert_contains(all, "\nmalloc 1.8 MiB 106 6.6 MiB 1,106\nmmap 2.0 MiB 1 2.0 MiB 1\n");
    assert_contains(all, "s [mmap] map_region at known_sites.cc:");
    assert_contains(all, "s shop::Basket::fill(int) at known_sites.cc:");
    ck_assert_ptr_null(strstr(all, "std::"));
    ck_assert_ptr_null(strstr(all, "_start"));
    ck_assert(strstr(all, "keep_tables") < strstr(all, "renamed"));

    char *top = dump_text(&host, "--by allocated --top 1");
    assert_contains(top, "0 B 0 4.8 MiB 1,000 - churn at known_sites.cc:");
    assert_contains(top, "\n8 more are not shown");
    ck_assert_int_eq(
        json_array_size(json_object_get(ask(host.pid, "profile_dump --top 2"), "sites")), 2);

    char *summary = dump_text(&host, "out.folded --top 1");
    assert_contains(summary, "Wrote 9 sites to out.folded");
    ck_assert_ptr_null(strstr(summary, "map_region"));
    ck_assert_int_eq(folded_total("out.folded"), KNOWN_LIVE_BYTES + KNOWN_MMAP_BYTES);
}
END_TEST

START_TEST(only_a_standard_library_hides_its_caller)
{
    static const struct {
        const char *function;
        bool hides;
    } cases[] = {
        {"void std::vector<int, std::allocator<int> >::_M_realloc_insert<int>(int&&)", true},
        {"std::map<int, int>::operator[](int const&)", true},
        {"alloc::raw_vec::finish_grow", true},
        {"<alloc::string::String as core::fmt::Write>::write_str", true},
        {"std::vector<int, std::allocator<int> > shop::list<int>(std::string const&)", false},
        {"core::Engine::load(int) const", false},
        {"<store::Cache as core::clone::Clone>::clone", false},
        {"allocate_table", false},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ck_assert_msg(stack_hides_caller(json_pack("{s:s}", "function", cases[i].function)) ==
                          cases[i].hides,
                      "%s", cases[i].function);
    }
}
END_TEST

START_TEST(pprof_reports_the_known_amounts_of_known_functions)
{
    json_t *lines = NULL;
    json_t *result = ask(known_sites_profiled(KNOWN_SITES, &lines).pid, "profile_dump out.pb.gz");
    assert_flat("-unit=B", "keep_tables", "1000000B");
    assert_flat("-inuse_objects", "keep_tables", "100");
    assert_flat("-inuse_objects", "churn", "");
    assert_flat("-alloc_space -unit=B", "churn", "5000000B");
    assert_flat("-alloc_objects", "churn", "1000");
    assert_flat("-unit=B", "inner", "300000B");
    assert_flat("-unit=B -noinlines", "outer", "300000B");
    assert_flat("-unit=B -tagfocus=kind=mmap", "map_region", "2097152B");
    assert_flat("-unit=B -tagfocus=kind=malloc", "map_region", "");
    assert_contains(pprof("-top -lines"),
                    text("known_sites.cc:%ld (inline)", (long)figure(lines, "inner")));
    char *raw = pprof("-raw");
    assert_contains(raw, "PeriodType: space bytes\nPeriod: 1\n");
    assert_contains(
        raw, "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]");
    assert_contains(pprof("-top"), shell("readelf -n " KNOWN_SITES " | grep -o 'Build ID.*'").out);
    ck_assert_int_eq(figure(result, "live_bytes"), KNOWN_LIVE_BYTES);
}
END_TEST

START_TEST(pprof_gets_the_interval_and_the_notes)
{
    struct host host = host_start(PRELOAD KNOWN_SITES);
    ask(host.pid, "profile_start --interval 100 --max-samples 1");
    host_ask(&host, "allocate");
    ask(host.pid, "profile_dump out.pb.gz");
    assert_contains(pprof("-comments"), "samples were dropped");
    assert_contains(pprof("-raw"), "Period: 100\n");
}
END_TEST

START_TEST(folded_stacks_add_up_to_the_totals_whatever_the_names)
{
    struct host host = known_sites_renamed("a;b\nc 7");
    json_t *result = ask(host.pid, "profile_dump live.folded");
    ck_assert_int_eq(folded_total("live.folded"),
                     figure(result, "live_bytes") + figure(result, "mmap_live_bytes"));
    char *folded = shell("cat live.folded").out;
    assert_contains(folded, ";main;outer;inner 300000\n");
    assert_contains(folded, ";main;a:b\\x0ac 7 400000\n");
    assert_contains(folded, "[mmap];_start;");
    ck_assert_str_eq(hpcmd("%d profile_dump -", host.pid).out, folded);
    ask(host.pid, "profile_dump all.folded --by allocated");
    ck_assert_int_eq(folded_total("all.folded"),
                     figure(result, "allocated_bytes") + figure(result, "mmap_allocated_bytes"));
}
END_TEST

START_TEST(after_a_baseline_the_table_and_the_files_hold_the_changes)
{
    struct host host = known_sites_profiled(KNOWN_SITES, NULL);
    ask(host.pid, "profile_dump --baseline");
    assert_contains(dump_text(&host, "--diff"), "No site has changed.");
    host_ask(&host, "change");
    char *table = dump_text(&host, "--diff");
    assert_contains(table, "change -195.3 KiB -49 +293.0 KiB +1\n");
    assert_contains(table, "\n+293.0 KiB +1 +293.0 KiB +1 ");
    assert_contains(table, "\n-488.3 KiB -50 0 B 0 ");
    ck_assert_ptr_null(strstr(table, "churn"));
    ck_assert_ptr_null(strstr(dump_text(&host, "all.folded"), "speedscope"));
    assert_contains(dump_text(&host, "--diff out.folded"), "write a diff as .html or .pb.gz");
    ck_assert_str_eq(shell("sed 's/.*;main;//' out.folded").out,
                     "outer;inner 300000\nkeep_tables -500000\n");
    ask(host.pid, "profile_dump --diff out.pb.gz");
    assert_flat("-unit=B", "keep_tables", "-500000B");
    assert_flat("-alloc_space -unit=B", "inner", "300000B");
}
END_TEST

START_TEST(a_stripped_program_can_be_given_its_names_later)
{
    ck_assert_int_eq(shell("strip -o one_site " HOSTS "one_site").status, 0);
    json_t *result = ask(known_sites_profiled("./one_site", NULL).pid, "profile_dump out.pb.gz");
    json_t *frame = frame_of(result, 400000, 0);
    ck_assert_ptr_null(json_object_get(frame, "function"));
    ck_assert_str_eq(json_get_text(frame, "module"), realpath("one_site", NULL));
    assert_contains(shell("readelf -n one_site").out,
                    text("Build ID: %s\n", json_get_text(frame, "build_id")));
    assert_contains(shell("addr2line -fe " HOSTS "one_site %s", json_get_text(frame, "offset")).out,
                    "keep_block\n");
    assert_flat("-unit=B", text("one_site+%s", json_get_text(frame, "offset")), "400000B");
    assert_flat("-unit=B " HOSTS "one_site", "keep_block", "400000B");
}
END_TEST

/* A stand-in for an agent, which answers profile_dump with this result. */
static char *stand_in(const char *result)
{
    static int count;
    FILE *file = fopen(text("replies%d", ++count), "w");
    fprintf(file,
            "{\"id\":1,\"result\":{\"protocol\":1,\"commands\":[{\"name\":\"profile_dump\"}]}}\n"
            "{\"id\":2,\"result\":%s}\n",
            result);
    fclose(file);
    host_spawn("socat UNIX-LISTEN:s%1$d,fork 'SYSTEM:read a || exit; head -n 1 replies%1$d; "
               "read b; tail -n 1 replies%1$d' 2>/dev/null",
               count);
    eventually(shell("socat -u /dev/null UNIX-CONNECT:s%d", count).status == 0);
    return text("./s%d", count);
}

#define AMOUNTS(n)                                                                                 \
    "\"live_bytes\":" n ",\"live_blocks\":" n ",\"allocated_bytes\":" n ",\"allocated_blocks\":" n
#define HUGE "9223372036854775807"
#define ODD_SITE                                                                                   \
    "{" AMOUNTS(HUGE) ",\"kind\":7,\"mean_age_ms\":1e300,\"live_samples\":\"x\","                  \
                      "\"frames\":[{\"address\":\"\"},{\"address\":\"0x20\",\"inlined\":true}]}"

START_TEST(malformed_sites_are_refused_and_leave_no_file)
{
    struct buffer deep = {0};
    for (int i = 0; i < 2000; i++) {
        buffer_printf(&deep, "{\"address\":\"0x1\"},");
    }
    const char *const results[] = {
        "{}",
        "{\"sites\":{}}",
        "{\"sites\":[null]}",
        "{\"sites\":[{\"frames\":[]}]}",
        "{\"sites\":[{" AMOUNTS("1") "}]}",
        "{\"sites\":[{" AMOUNTS("-1") ",\"frames\":[]}]}",
        "{\"sites\":[{" AMOUNTS("1.5") ",\"frames\":[]}]}",
        "{\"sites\":[{" AMOUNTS("1") ",\"frames\":[7]}]}",
        "{\"live_bytes_delta\":1,\"sites\":[{" AMOUNTS("1") ",\"frames\":[]}]}",
        text("{\"sites\":[{" AMOUNTS("1") ",\"frames\":[%s{\"address\":\"0x1\"}]}]}", deep.data),
    };
    for (size_t i = 0; i < sizeof results / sizeof *results; i++) {
        struct outcome outcome = hpcmd("%s profile_dump out.html", stand_in(results[i]));
        assert_contains(outcome.err, "malformed profile");
        ck_assert_int_eq(outcome.status, 1);
        ck_assert_int_ne(access("out.html", F_OK), 0);
    }
}
END_TEST

START_TEST(absurd_values_harm_no_format)
{
    const char *target = stand_in(
        "{\"profiled_ms\":1e300,\"interval_bytes\":-1,\"notes\":[7,\"\\u001b[2J\"],\"modules\":[{"
        "\"start\":\"0x10\",\"end\":\"0x30\",\"path\":\"/\"},7],\"sites\":[" ODD_SITE "," ODD_SITE
        ",{" AMOUNTS("5") ",\"frames\":[]}]}");
    static const char *const files[] = {"", "out.folded", "out.html", "out.pb.gz"};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        struct outcome outcome = hpcmd("%s profile_dump %s", target, files[i]);
        ck_assert_msg(outcome.status == 0, "%s: %s", files[i], outcome.err);
        ck_assert_ptr_null(strchr(outcome.out, '\033'));
    }
    assert_contains(shell("cat out.folded").out, "[no stack] 5\n");
}
END_TEST

int main(void)
{
    return RUN_TESTS(frames_have_inlined_functions_files_lines_and_demangled_names,
                     no_stack_shows_the_agent_whether_preloaded_or_attached,
                     the_calls_of_an_unrolled_loop_are_one_site,
                     the_table_ranks_sites_and_begins_each_at_the_programs_own_code,
                     only_a_standard_library_hides_its_caller,
                     pprof_reports_the_known_amounts_of_known_functions,
                     pprof_gets_the_interval_and_the_notes,
                     folded_stacks_add_up_to_the_totals_whatever_the_names,
                     after_a_baseline_the_table_and_the_files_hold_the_changes,
                     a_stripped_program_can_be_given_its_names_later,
                     malformed_sites_are_refused_and_leave_no_file, absurd_values_harm_no_format);
}
