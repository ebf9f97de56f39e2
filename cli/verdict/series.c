#include "cli/verdict/series.h"

#include "common/array.h"

enum {
    MIN_SAMPLES = 5,
    /* Each half must have this share of the rise. */
    HALF_DIVISOR = 4
};

void series_add(json_t *samples, const json_t *reply, uint64_t time_ms)
{
    static const char *const kept[] = {"rss_bytes",       "swap_bytes",  "heap_in_use_bytes",
                                       "heap_free_bytes", "limit_bytes", "limit_used_bytes"};
    json_t *sample = json_push_object(samples);
    json_put_figure(sample, "time_ms", time_ms);
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        json_put_figure(sample, kept[i], json_get_figure(reply, kept[i]));
    }
}

uint64_t series_largest_fall(const json_t *samples, const char *key)
{
    uint64_t peak = 0;
    uint64_t fall = 0;
    for (size_t i = 0; i < json_array_size(samples); i++) {
        uint64_t value = json_get_figure(json_array_get(samples, i), key);
        if (value != FIGURE_UNKNOWN) {
            peak = max_u64(peak, value);
            fall = max_u64(fall, peak - value);
        }
    }
    return fall;
}

static double held_at(const json_t *samples, size_t index)
{
    const json_t *sample = json_array_get(samples, index);
    return json_number_value(json_object_get(sample, "rss_bytes")) +
           json_number_value(json_object_get(sample, "swap_bytes"));
}

bool series_rises_steadily(const json_t *samples)
{
    size_t count = json_array_size(samples);
    if (count < MIN_SAMPLES) {
        return false;
    }
    double first = held_at(samples, count / 2) - held_at(samples, 0);
    double second = held_at(samples, count - 1) - held_at(samples, count / 2);
    double min_rise = (first + second) / HALF_DIVISOR;
    return min_rise > 0 && first >= min_rise && second >= min_rise;
}
