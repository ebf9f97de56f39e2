/* Profiles start and stop on a busy Python and a busy JVM, which make and drop code all the while.
 * It takes SOAK_SECONDS, or else a few rounds. The arguments are another python and java.
 */
#include <stdlib.h>

#include "common/array.h"
#include "common/os/system.h"
#include "common/text.h"
#include "tests/support/runtime_frames.h"

static const char *python = "/usr/bin/python3";
static const char *java = "java";

struct subject {
    const char *name;
    struct host host;
    long rounds;
    long cleanings; /* full collections, or unloaded classes */
    long made_frames;
    int64_t bytes;
    int64_t cut_bytes;
};

/* The parts of a made function's name belong together, or a frame has mixed up two of them. */
static bool check_frame(const json_t *frame)
{
    const char *function = json_get_text(frame, "function");
    const char *file = json_get_text(frame, "file");
    const char *made = strstr(function, ".made");
    if (text_starts_with(function, "made")) {
        ck_assert_str_eq(file, text("%s.py", function));
        ck_assert_int_eq(figure(frame, "line"), strtol(function + 4, NULL, 10) % 50 + 1);
    } else if (made != NULL) {
        ck_assert_str_eq(function, text("Busy$Made%s%s", made + 5, made));
        ck_assert_str_eq(file, "Busy.java");
    }
    ck_assert_msg(strstr(function, "\\x") == NULL && strstr(file, "\\x") == NULL, "%s",
                  shown(frame));
    return made != NULL || text_starts_with(function, "made");
}

static void check_profile(struct subject *subject)
{
    struct outcome outcome = hpcmd("%d profile_dump --top 300 --json", subject->host.pid);
    ck_assert_msg(outcome.status == 0, "%s: %s%s", subject->name, outcome.out, outcome.err);
    json_t *dump = parse(outcome.out);
    size_t i = 0;
    const json_t *site = NULL;
    json_array_foreach (json_object_get(dump, "sites"), i, site) {
        const json_t *frames = json_object_get(site, "frames");
        for (size_t depth = 0; depth < json_array_size(frames); depth++) {
            const json_t *frame = json_array_get(frames, depth);
            subject->made_frames +=
                json_object_get(frame, "language") != NULL && check_frame(frame);
        }
    }
    subject->bytes += figure(dump, "allocated_bytes") + figure(dump, "mmap_allocated_bytes");
    subject->cut_bytes += figure(dump, "cut_stack_bytes");
    json_decref(dump);
    free(outcome.out);
}

/* Returns whether it has done more rounds. */
static bool has_gone_on(struct subject *subject)
{
    char *answer = host_ask(&subject->host, "count");
    long before = subject->rounds;
    subject->rounds = strtol(answer, &answer, 10);
    subject->cleanings = strtol(answer, NULL, 10);
    return subject->rounds > before;
}

static bool is_proven(const struct subject *subject)
{
    return subject->made_frames > 0 && subject->cleanings > 0;
}

START_TEST(starting_and_stopping_profiles_harms_neither)
{
    static const char *const options[] = {"--interval 4k", "", "--interval 0",
                                          "--interval 16k --frame-pointers"};
    const char *seconds = getenv("SOAK_SECONDS");
    const char *nice = seconds != NULL ? "nice -n 10" : "";
    struct subject subjects[] = {
        {"Python", .host = host_start("%s %s -B " RUNTIME_HOSTS "busy.py", nice, python)},
        {"Java", .host = host_start("%s %s -Xmx64m -XX:-UsePerfData -XX:+UseG1GC -cp %s Busy", nice,
                                    java, BUILD_DIR "/tests/hosts/runtimes")}};
    uint64_t end_ns = clock_after_ms(seconds != NULL ? 1000 * strtoull(seconds, NULL, 10) : 0);
    size_t round = 0;
    for (; clock_now_ns() < end_ns || !is_proven(&subjects[0]) || !is_proven(&subjects[1]);
         round++) {
        for (size_t i = 0; i < COUNT_OF(subjects); i++) {
            ask(subjects[i].host.pid, "profile_start %s", options[round % COUNT_OF(options)]);
        }
        usleep(200000);
        for (size_t i = 0; i < COUNT_OF(subjects); i++) {
            while (!has_gone_on(&subjects[i])) {
                usleep(10000);
            }
            check_profile(&subjects[i]);
            /* A thread that is starved inside a hook holds the stop up, which says so. */
            eventually(hpcmd("%d profile_stop", subjects[i].host.pid).status == 0);
        }
    }
    for (struct subject *each = subjects; each < subjects + COUNT_OF(subjects); each++) {
        ck_assert_int_eq(host_finish(&each->host), 0);
        if (seconds != NULL) {
            printf(
                "%s: %zu profiles, %ld rounds, %ld collections or unloaded classes, %ld frames of "
                "short-lived code, %.1f%% of the bytes in cut stacks\n",
                each->name, round, each->rounds, each->cleanings, each->made_frames,
                100.0 * (double)each->cut_bytes / (double)each->bytes);
        }
    }
}

int main(int count, char **arguments)
{
    python = count > 1 ? arguments[1] : python;
    java = count > 2 ? arguments[2] : java;
    return RUN_TESTS(starting_and_stopping_profiles_harms_neither);
}
