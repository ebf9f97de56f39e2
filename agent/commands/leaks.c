#include "agent/commands/handler.h"
#include "agent/commands/tally.h"
#include "agent/track/sampler.h"

static bool run(struct image *image, const json_t *params, json_t *result, struct error *err)
{
    (void)params;
    struct tally tally;
    struct census_names names;
    if (!tally_take(&tally, image, true, &names, err) ||
        !census_put_leaks(&tally.census, names, result, err)) {
        return false;
    }
    json_put_figure(result, "blocks", tally.heap.index.blocks);
    json_put_figure(result, "bytes", tally.heap.index.bytes);
    heap_put_coverage(&tally.heap, result);
    if (sampler_state() != NULL) {
        handler_put_modules(result, image);
    }
    return true;
}

const struct handler handler_leaks = {.run_in_snapshot = run, .walks_heap = true};
