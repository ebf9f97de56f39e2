#include "agent/dispatch/baseline.h"
#include "agent/dispatch/handler.h"
#include "protocol/census.h"

static struct baseline baseline;

static bool run(struct image *image, const json_t *params, json_t *result, struct error *err)
{
    return baseline_check(&baseline, params, "heap_histogram", err) &&
           results_heap_histogram(image, params, result, err);
}

static bool conclude(const json_t *params, json_t *result, struct error *err)
{
    return baseline_apply(&baseline, params, result, census_put_growth, err);
}

const struct handler handler_heap_histogram = {
    .run_in_snapshot = run, .conclude = conclude, .walks_heap = true};
