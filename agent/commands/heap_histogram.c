#include "agent/commands/baseline.h"
#include "agent/commands/handler.h"
#include "agent/commands/tally.h"

static struct baseline baseline;

static bool run(struct image *image, const json_t *params, json_t *result, struct error *err)
{
    struct tally tally;
    struct census_names names;
    if (!baseline_check(&baseline, params, "heap_histogram", err) ||
        !tally_take(&tally, image, false, &names, err)) {
        return false;
    }
    heap_put_coverage(&tally.heap, result);
    return census_put_types(&tally.census, names, result, err);
}

static bool conclude(const json_t *params, json_t *result, struct error *err)
{
    return baseline_apply(&baseline, params, result, census_put_growth, err);
}

const struct handler handler_heap_histogram = {
    .run_in_snapshot = run, .conclude = conclude, .walks_heap = true};
