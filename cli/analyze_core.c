#include "cli/analyze_core.h"

#include <string.h>

#include "cli/client/core.h"
#include "cli/commands/view.h"

bool analyze_core_suits(const char *path)
{
    enum core_likeness likeness = strcmp(path, "-") != 0 ? core_recognize(path) : CORE_UNLIKE;
    return likeness != CORE_UNLIKE && likeness != CORE_GZIPPED;
}

static json_t *capture(struct session *session, uint64_t max_bytes, struct graph *graph,
                       struct error *err)
{
    bool absent = false;
    if (!session_connect(session, 0, &absent, err)) {
        return NULL;
    }
    json_t *params = json_pack("{s:s}", "format", "capture");
    json_t *dump = task_capture(&(struct task){.session = session, .max_bytes = max_bytes},
                                "heap_dump", params, graph_consumer(graph), err);
    json_decref(params);
    return dump;
}

bool analyze_core_read(const char *path, uint64_t max_bytes, struct graph *graph, json_t *result,
                       struct error *err)
{
    static const char *const carried[] = {"coverage", "unexamined_bytes", "notes"};
    session_list sessions = {0};
    json_t *dump = sessions_add_core(path, &sessions, err)
                       ? capture(&sessions.items[0], max_bytes, graph, err)
                       : NULL;
    sessions_free(&sessions);
    if (dump == NULL) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(carried); i++) {
        json_object_set(result, carried[i], json_object_get(dump, carried[i]));
    }
    json_decref(dump);
    return true;
}
