/* Java's frames in profiles are those of the JVM's own stack traces. The argument is a java other
 * than Debian's, of version 21 or later.
 */
#include "common/array.h"
#include "common/text.h"
#include "tests/support/profiling.h"
#include "tests/support/runtime_frames.h"

#define CLASSES BUILD_DIR "/tests/hosts/runtimes"
/* Each method is compiled at once when it is due, but for one between them. */
#define COMPILED                                                                                   \
    "-Xbatch -XX:CompileCommand=quiet -XX:CompileCommand=exclude,Places::interpreted "             \
    "-XX:CompileCommand=dontinline,Places::loadAndTake -XX:+UnlockDiagnosticVMOptions "            \
    "-XX:+LogVMOutput -XX:-DisplayVMOutput -XX:LogFile=log -XX:+PrintCompilation "

static const char *java = "java";

static struct host start(const char *settings, const char *flags, const char *arguments)
{
    return host_start("%s %s -XX:+UseSerialGC -XX:-UsePerfData %s -cp " CLASSES " Places %s",
                      settings, java, flags, arguments);
}

static void check_calls(struct host *host)
{
    ask(host->pid, "profile_start --interval 1k");
    const json_t *truths = runtime_step(host, "calls");
    const json_t *dump = runtime_dump(host->pid);
    runtime_assert_sites(dump, truths, "Places");
    assert_contains(runtime_names(profiling_site(dump, "malloc", 80008)),
                    "java.nio.DirectByteBuffer.<init>;java.nio.ByteBuffer.allocateDirect;Places.");
    ck_assert_int_eq(host_finish(host), 0);
}

static void check_compiled(const char *flags)
{
    struct host host = start("", text(COMPILED "%s", flags), "warm");
    check_calls(&host);
    ck_assert_int_eq(shell("grep -q 'Places::withManyArguments' log").status, 0);
    ck_assert_int_eq(shell("grep -q 'Places::deoptimized.*made not entrant' log").status, 0);
}

START_TEST(interpreted_frames_are_those_of_the_jvms_own_trace)
{
    struct host host = start("", "-Xint", "");
    check_calls(&host);
}

START_TEST(so_are_the_first_compilers_also_when_inlined_or_deoptimized)
{
    check_compiled("-XX:TieredStopAtLevel=1");
}

START_TEST(so_are_the_optimizing_compilers)
{
    check_compiled("-XX:-TieredCompilation -XX:CompileThreshold=3000");
}

/* The JVM is loaded after the profile has begun. */
START_TEST(the_first_site_names_the_line_that_keeps_streams_or_buffers)
{
    static const char *const cases[][3] = {
        {"deflaters", "Deflater.<init> at Deflater.java:", "as zlib streams"},
        {"inflaters", "Inflater.<init> at Inflater.java:", "as zlib streams"},
        {"buffers", "ByteBuffer.allocateDirect at ByteBuffer.java:", "as direct buffers"},
    };
    struct host host =
        start("HPCMD_OPTIONS=profile=16k " PRELOAD, "-Xms64m -Xmx64m -XX:TieredStopAtLevel=1", "");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ask(host.pid, "profile_dump --baseline");
        const char *truth = runtime_truth(runtime_step(&host, cases[i][0]), 0);
        const char *place = strchr(truth, ' ') + 1;
        const char *report = hpcmd("%d profile_dump --diff --top 1", host.pid).out;
        assert_contains(report, cases[i][1]);
        assert_contains(report,
                        text("Places.%s at %.*s\n", cases[i][0], (int)strcspn(place, ";"), place));
        assert_contains(report, "Java objects hold ");
        assert_contains(report, cases[i][2]);
    }
    assert_contains(notes_of(ask(host.pid, "profile_dump")), "Java objects hold 30.");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(without_a_profile_the_verdict_says_that_java_objects_hold_it)
{
    struct host host = start("", "-Xint", "");
    runtime_step(&host, "buffers");
    const json_t *finding = find_entry(ask(host.pid, "diagnose"), "findings", "kind", "holder");
    assert_contains(json_get_text(finding, "summary"), "Java objects hold this native memory");
    assert_near(figure(finding, "bytes"), 30 << 20, 2 << 20);
}

START_TEST(a_virtual_thread_has_its_frames)
{
    struct host host = start("", "", "");
    ask(host.pid, "profile_start --interval 1k");
    const char *truth = runtime_truth(runtime_step(&host, "virtual"), 0);
    ck_assert_str_eq(
        runtime_trace(profiling_site(runtime_dump(host.pid), "malloc", 80040), "Places"), truth);
}

int main(int count, char **arguments)
{
    java = count > 1 ? arguments[1] : java;
    int status = RUN_TESTS(interpreted_frames_are_those_of_the_jvms_own_trace,
                           so_are_the_first_compilers_also_when_inlined_or_deoptimized,
                           so_are_the_optimizing_compilers,
                           the_first_site_names_the_line_that_keeps_streams_or_buffers,
                           without_a_profile_the_verdict_says_that_java_objects_hold_it);
    return count > 1 ? status | RUN_TESTS(a_virtual_thread_has_its_frames) : status;
}
