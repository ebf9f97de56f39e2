#include "cli/diagnose/runtime_parts.h"

#include <string.h>

#include "cli/diagnose/advice.h"
#include "common/array.h"
#include "common/runtimes/anonymous/parts.h"
#include "common/runtimes/python/names.h"

/* The advice has the pid between its two halves, if it has two. */
static const struct {
    const char *summary;
    const char *advice[2];
} words[ANONYMOUS_PARTS] = {
    [PART_JAVA_HEAP] = {"the Java heap, with its garbage and free space",
                        {"jcmd ", " GC.class_histogram counts its objects, after a full "
                                  "collection; -Xmx limits it"}},
    [PART_METASPACE] = {"Java's metaspace, which holds the loaded classes",
                        {"jcmd ", " VM.metaspace show-loaders shows who loaded them"}},
    [PART_CODE_CACHE] = {"Java's code cache, which holds the compiled methods",
                         {"jcmd ", " Compiler.codecache shows its use; -XX:ReservedCodeCacheSize "
                                   "limits it"}},
    [PART_V8_HEAP] = {"V8's heap of JavaScript objects, with its garbage and free space",
                      {"take a heap snapshot, which needs as much memory again: node inspect -p ",
                       ", then takeHeapSnapshot()"}},
    [PART_GO_HEAP] = {"Go's heap, with its garbage, free space and goroutines' stacks",
                      {"go tool pprof http://ADDRESS/debug/pprof/heap, if the program serves "
                       "net/http/pprof; GOMEMLIMIT makes it collect sooner"}},
    [PART_PYTHON_OBJECTS] = {"the arenas of Python's small objects",
                             {"python3 -X tracemalloc records who allocates them, and "
                              "sys._debugmallocstats() shows how full the arenas are"}},
};

static json_t *find_part(const json_t *stats, enum anonymous_part part)
{
    size_t i = 0;
    json_t *entry = NULL;
    json_array_foreach (json_object_get(stats, "anonymous_parts"), i, entry) {
        if (strcmp(json_get_text(entry, "name"), anonymous_part_name(part)) == 0 &&
            json_get_figure(entry, "bytes") != FIGURE_UNKNOWN) {
            return entry;
        }
    }
    return NULL;
}

static bool lists_pymalloc(const json_t *stats)
{
    size_t i = 0;
    const json_t *heap = NULL;
    json_array_foreach (json_object_get(stats, "heaps"), i, heap) {
        if (strcmp(json_get_text(heap, "allocator"), PYTHON_HEAP) == 0) {
            return true;
        }
    }
    return false;
}

void runtime_parts_settle(json_t *stats)
{
    json_t *parts = json_object_get(stats, "anonymous_parts");
    const json_t *listed = lists_pymalloc(stats) ? find_part(stats, PART_PYTHON_OBJECTS) : NULL;
    uint64_t left = json_get_figure(json_object_get(stats, "resident"), "anonymous_bytes");
    /* The smallest come last, so the largest takes the cut if the process has shrunk. */
    for (size_t i = json_array_size(parts); i-- > 0;) {
        json_t *part = json_array_get(parts, i);
        uint64_t bytes = json_get_figure(part, "bytes");
        if (part == listed || bytes == FIGURE_UNKNOWN || left == 0) {
            json_array_remove(parts, i);
        } else {
            json_put_figure(part, "bytes", min_u64(bytes, left));
            left -= min_u64(bytes, left);
        }
    }
    if (json_array_size(parts) == 0) {
        json_object_del(stats, "anonymous_parts");
    }
}

void runtime_parts_advise(json_t *finding, const char *name, pid_t pid)
{
    json_put_text(finding, "name", name);
    for (enum anonymous_part part = 0; part < ANONYMOUS_PARTS; part++) {
        const char *const *advice = words[part].advice;
        if (strcmp(name, anonymous_part_name(part)) != 0) {
            continue;
        }
        if (advice[1] != NULL) {
            advice_put(finding, "%s%d%s", advice[0], (int)pid, advice[1]);
        } else {
            advice_put(finding, "%s", advice[0]);
        }
    }
}

uint64_t runtime_parts_put_findings(json_t *findings, const json_t *stats, uint64_t notable_bytes,
                                    pid_t pid)
{
    uint64_t sum = 0;
    for (enum anonymous_part part = 0; part < ANONYMOUS_PARTS; part++) {
        uint64_t bytes = json_get_figure(find_part(stats, part), "bytes");
        if (bytes != FIGURE_UNKNOWN && bytes >= notable_bytes) {
            json_t *finding = json_push_object(findings);
            json_put_text(finding, "kind", "outside_heap");
            json_put_figure(finding, "bytes", bytes);
            json_put_text(finding, "summary", words[part].summary);
            runtime_parts_advise(finding, anonymous_part_name(part), pid);
            sum += bytes;
        }
    }
    return sum;
}

struct part_growth runtime_parts_find_growth(const json_t *first, const json_t *second)
{
    struct part_growth most = {0};
    for (enum anonymous_part part = 0; part < ANONYMOUS_PARTS; part++) {
        uint64_t before = json_get_figure(find_part(first, part), "bytes");
        uint64_t after = json_get_figure(find_part(second, part), "bytes");
        if (after != FIGURE_UNKNOWN && after > before && after - before > most.bytes) {
            most = (struct part_growth){anonymous_part_name(part), words[part].summary,
                                        after - before};
        }
    }
    return most;
}
