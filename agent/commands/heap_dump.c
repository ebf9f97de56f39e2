#include "agent/dispatch/handler.h"
#include "agent/history/history.h"
#include "agent/snapshot/channel.h"

static bool run(struct image *image, const json_t *params, json_t *result, struct error *err)
{
    return results_heap_dump(image, params, channel_sink(), result, err);
}

static void count(const struct event *event, const json_t *result)
{
    (void)event;
    (void)result;
    history.counters.heap_dumps++;
}

const struct handler handler_heap_dump = {
    .run_in_snapshot = run, .walks_heap = true, .journal.record = count};
