/* The named parts of the anonymous memory are what each runtime itself counts. */
#include "common/units.h"
#include "tests/support/runtime_frames.h"

#define JAVA "java -XX:-UsePerfData -XX:TieredStopAtLevel=1 -cp " BUILD_DIR "/tests/hosts/runtimes "

static int64_t bytes_of(const json_t *result, const char *name)
{
    const json_t *parts = json_object_get(result, "anonymous_parts");
    int64_t sum = 0;
    for (size_t i = 0; i < json_array_size(parts); i++) {
        sum += figure(json_array_get(parts, i), "bytes");
    }
    ck_assert_int_le(sum, part(result, "resident", "anonymous_bytes"));
    return figure(named(result, "anonymous_parts", name), "bytes");
}

/* First from outside, and then by the agent. */
static void assert_part(pid_t pid, const char *name, int64_t bytes, int64_t slack)
{
    assert_near(bytes_of(ask(pid, "native_stats --outside"), name), bytes, slack);
    assert_near(bytes_of(ask(pid, "native_stats"), name), bytes, slack);
}

/* No other finding has the same bytes again. */
static void assert_verdict(pid_t pid, const char *name, const char *advice)
{
    const json_t *verdict = ask(pid, "diagnose");
    const json_t *finding = named(verdict, "findings", name);
    ck_assert_int_eq(figure(finding, "bytes"), bytes_of(verdict, name));
    assert_contains(json_get_text(finding, "advice"), advice);
    const json_t *findings = json_object_get(verdict, "findings");
    int64_t sum = 0;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        finding = json_array_get(findings, i);
        bool is_outside = strcmp(json_get_text(finding, "kind"), "outside_heap") == 0;
        sum += is_outside ? figure(finding, "bytes") : 0;
    }
    ck_assert_int_le(sum, part(verdict, "resident", "anonymous_bytes"));
}

START_TEST(the_java_heap_is_what_was_written_of_it)
{
    /* No collection moves anything, and no thread's unwritten buffer counts as used. */
    struct host host = host_start(JAVA "-XX:-UseTLAB -XX:+UseSerialGC -Xms400m -Xmn300m Parts");
    ask(host.pid, "native_stats --baseline");
    int64_t bytes = host_number(&host, "objects");
    assert_part(host.pid, "Java heap", bytes, 4 * MIB);
    const json_t *diff = json_object_get(ask(host.pid, "native_stats --diff"), "diff");
    assert_near(figure(named(diff, "anonymous_parts", "Java heap"), "bytes"), 100 * MIB, 6 * MIB);
    assert_contains(hpcmd("%d native_stats", host.pid).out, "\n    Java heap ");
    assert_verdict(host.pid, "Java heap", text("jcmd %d GC.class_histogram", host.pid));
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(metaspace_and_the_code_cache_are_what_the_jvm_counts)
{
    struct host host = host_start(JAVA "-XX:+UseG1GC -Xms64m -Xmx64m -XX:+AlwaysPreTouch "
                                       "-XX:MetaspaceSize=512m Parts");
    int64_t bytes = host_number(&host, "classes");
    const json_t *stats = ask(host.pid, "native_stats");
    ck_assert_int_ge(bytes_of(stats, "Java metaspace"), bytes);
    ck_assert_int_le(bytes_of(stats, "Java metaspace"), host_number(&host, "committed") + 2 * MIB);
    assert_near(bytes_of(stats, "Java code cache"), host_number(&host, "committed code"), MIB);
    assert_part(host.pid, "Java heap", 64 * MIB, 2 * MIB);
    assert_verdict(host.pid, "Java metaspace", text("jcmd %d VM.metaspace", host.pid));
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(v8s_heap_is_its_physical_size_without_webassemblys_memory)
{
    struct host host = host_start("node --predictable-gc-schedule --single-threaded-gc "
                                  "--no-memory-reducer " RUNTIME_HOSTS "parts.js");
    host_number(&host, "wasm");
    host_number(&host, "objects");
    int64_t bytes = host_number(&host, "size");
    assert_part(host.pid, "V8 heap", bytes, bytes / 6);
    assert_verdict(host.pid, "V8 heap", "heap snapshot");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(gos_heap_is_named_also_from_the_kernels_figures_alone)
{
    struct outcome built =
        shell("HOME=$PWD CGO_ENABLED=0 go build -o parts " RUNTIME_HOSTS "parts.go");
    ck_assert_msg(built.status == 0, "%s", built.err);
    struct host host = host_start("./parts");
    int64_t bytes = host_number(&host, "objects");
    assert_part(host.pid, "Go heap", bytes, 6 * MIB);
    assert_verdict(host.pid, "Go heap", "go tool pprof");
    /* As under Yama, this user may read the map and not the memory. */
    struct outcome outcome =
        shell("cp " HPCMD " . && setpriv --reuid=65534 --inh-caps=+sys_ptrace "
              "--ambient-caps=+sys_ptrace ./hpcmd %d native_stats --outside --json",
              host.pid);
    const json_t *denied = parse(outcome.out);
    ck_assert_msg(json_object_get(denied, "pause_ms") == NULL, "%s", outcome.out);
    assert_near(bytes_of(denied, "Go heap"), bytes, 6 * MIB);
}

START_TEST(pythons_arenas_count_once_in_the_verdict)
{
    struct host host = host_start("/usr/bin/python3 " RUNTIME_HOSTS "parts.py");
    int64_t bytes = host_number(&host, "objects");
    assert_part(host.pid, "Python objects", bytes, 3 * MIB);
    const json_t *verdict = ask(host.pid, "diagnose");
    ck_assert_ptr_nonnull(find_entry(verdict, "heaps", "allocator", "pymalloc"));
    ck_assert_ptr_null(json_object_get(verdict, "anonymous_parts"));
    ck_assert_ptr_null(find_entry(verdict, "findings", "name", "Python objects"));
}

START_TEST(a_part_without_evidence_is_absent)
{
    struct host hosts[] = {
        host_start(HOSTS "few_blocks"),
        host_start("PYTHONMALLOC=malloc /usr/bin/python3 " RUNTIME_HOSTS "parts.py")};
    for (size_t i = 0; i < 2; i++) {
        ck_assert_ptr_null(json_object_get(ask(hosts[i].pid, "native_stats"), "anonymous_parts"));
    }
}

START_TEST(growth_names_the_part_that_grew)
{
    struct host host = host_start(JAVA "-XX:+UseSerialGC -Xms400m -Xmn300m Parts");
    fprintf(host.input, "slowly\n");
    fflush(host.input);
    const json_t *finding = named(ask(host.pid, "diagnose --for 2s"), "findings", "Java heap");
    ck_assert_str_eq(json_get_text(finding, "kind"), "growth");
    assert_contains(json_get_text(finding, "advice"), "GC.class_histogram");
}

int main(void)
{
    return RUN_TESTS(the_java_heap_is_what_was_written_of_it,
                     metaspace_and_the_code_cache_are_what_the_jvm_counts,
                     v8s_heap_is_its_physical_size_without_webassemblys_memory,
                     gos_heap_is_named_also_from_the_kernels_figures_alone,
                     pythons_arenas_count_once_in_the_verdict, a_part_without_evidence_is_absent,
                     growth_names_the_part_that_grew);
}
