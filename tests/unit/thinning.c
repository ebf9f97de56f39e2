/* The code is the agent's, which the tests do not link. */
#include "agent/history/samples.c" /* NOLINT(bugprone-suspicious-include) */

#include <stdlib.h>

#include "agent/history/budget.h"
#include "tests/support/harness.h"

#define WEEK_MS (7 * UINT64_C(86400000))
#define START_MS UINT64_C(123456789)

static struct samples samples;

static uint64_t noise(uint64_t index)
{
    uint64_t bits = (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 31) * UINT64_C(0xbf58476d1ce4e5b9);
    return (bits ^ bits >> 29) >> 24;
}

/* Two in three lack the heap's figures, as where the allocator is slow to ask. */
static struct memory_sample reading(uint64_t index, uint64_t interval_ms)
{
    uint64_t heap = index % 3 == 0 ? noise(~index) : FIGURE_UNKNOWN;
    return (struct memory_sample){START_MS + index * interval_ms,
                                  noise(index),
                                  noise(index),
                                  index,
                                  heap,
                                  heap,
                                  heap,
                                  index % 7};
}

static uint64_t fill(uint64_t span_ms, uint64_t interval_ms)
{
    uint64_t count = span_ms / interval_ms + 1;
    samples.count = 0;
    for (uint64_t i = 0; i < count; i++) {
        struct memory_sample sample = reading(i, interval_ms);
        samples_add(&samples, &sample);
    }
    return count;
}

static const uint64_t intervals_ms[] = {1000, 10000};

START_TEST(a_week_fits_with_detail_in_proportion_to_age)
{
    for (size_t run = 0; run < COUNT_OF(intervals_ms); run++) {
        uint64_t interval_ms = intervals_ms[run];
        fill(WEEK_MS, interval_ms);
        ck_assert_uint_gt(samples.count, SAMPLES_CAPACITY * 3 / 4);
        ck_assert_uint_eq(samples.items[0].time_ms, START_MS);
        ck_assert_uint_eq(samples.items[samples.count - 1].time_ms, START_MS + WEEK_MS);
        for (size_t i = 1; i < samples.count; i++) {
            ck_assert_uint_gt(samples.items[i].time_ms, samples.items[i - 1].time_ms);
            uint64_t age_ms = START_MS + WEEK_MS - samples.items[i - 1].time_ms;
            ck_assert_uint_le(samples.items[i].time_ms - samples.items[i - 1].time_ms,
                              age_ms <= 200 * interval_ms ? interval_ms
                                                          : age_ms / 200 + 3 * interval_ms);
        }
    }
}

START_TEST(what_is_kept_was_read_at_that_time)
{
    fill(WEEK_MS, 10000);
    for (size_t i = 0; i < samples.count; i++) {
        struct memory_sample kept = samples.items[i];
        struct memory_sample truth = reading((kept.time_ms - START_MS) / 10000, 10000);
        kept.rss_peak_bytes = truth.rss_peak_bytes;
        kept.heap_peak_bytes = truth.heap_peak_bytes;
        ck_assert_mem_eq(&kept, &truth, sizeof truth);
        ck_assert(i > 500 || kept.heap_in_use_bytes != FIGURE_UNKNOWN);
    }
}

/* A sample stands for the readings since the last, and up to two later ones without a heap. */
START_TEST(no_reading_is_higher_than_the_peak_that_stands_for_it)
{
    for (size_t run = 0; run < COUNT_OF(intervals_ms); run++) {
        uint64_t count = fill(WEEK_MS, intervals_ms[run]);
        size_t at = 0;
        uint64_t lost = 0;
        uint64_t heap_peak = 0;
        for (uint64_t i = 0; i < count; i++) {
            struct memory_sample truth = reading(i, intervals_ms[run]);
            if (samples.items[at].time_ms < truth.time_ms) {
                ck_assert_uint_eq(samples.items[at++].heap_peak_bytes, heap_peak);
                heap_peak = FIGURE_UNKNOWN;
            }
            heap_peak = higher(heap_peak, truth.heap_in_use_bytes);
            bool is_just_after =
                at > 0 && truth.time_ms - samples.items[at - 1].time_ms <= 2 * intervals_ms[run];
            lost +=
                truth.rss_bytes > max_u64(samples.items[at].rss_peak_bytes,
                                          is_just_after ? samples.items[at - 1].rss_peak_bytes : 0);
        }
        ck_assert_uint_eq(lost, 0);
    }
}

START_TEST(any_spacing_finds_room)
{
    uint64_t time_ms = 0;
    for (uint64_t i = 0; i < 50000; i++) {
        time_ms += i < 10000 ? 0 : noise(i) >> noise(~i) % 40;
        samples_add(&samples, &(struct memory_sample){.time_ms = time_ms});
    }
    ck_assert_uint_le(samples.count, SAMPLES_CAPACITY);
    ck_assert_uint_eq(samples.items[samples.count - 1].time_ms, time_ms);
}

START_TEST(a_budget_holds_a_slow_task_to_its_share_and_saves_up_only_a_burst)
{
    struct budget budget = {.one_in = 1000, .burst_ns = 1000000};
    uint64_t spent_ns = 0;
    for (uint64_t second = 5000; second < 15000; second++) {
        if (second * 1000000000 >= budget_ready_ns(&budget)) {
            budget_spend(&budget, second * 1000000000, 50000000);
            spent_ns += 50000000;
        }
    }
    assert_near(spent_ns, INT64_C(10000000000), 51000000);
}

int main(void)
{
    return RUN_TESTS(a_week_fits_with_detail_in_proportion_to_age,
                     what_is_kept_was_read_at_that_time,
                     no_reading_is_higher_than_the_peak_that_stands_for_it, any_spacing_finds_room,
                     a_budget_holds_a_slow_task_to_its_share_and_saves_up_only_a_burst);
}
