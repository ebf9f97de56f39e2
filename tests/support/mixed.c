#include "tests/support/mixed.h"

#include <stdlib.h>

#include "common/array.h"

static int64_t sum_of_members(const json_t *object)
{
    int64_t sum = 0;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)object, key, value) {
        ck_assert_int_ge(json_integer_value(value), 0);
        sum += json_integer_value(value);
    }
    return sum;
}

json_t *mixed_check_parts(pid_t pid)
{
    json_t *result = ask(pid, "native_stats");
    ck_assert_int_eq(sum_of_members(json_object_get(result, "resident")),
                     figure(result, "rss_bytes"));
    ck_assert_msg(json_object_get(result, "heap_resident") != NULL, "%s", shown(result));
    ck_assert_int_eq(sum_of_members(json_object_get(result, "heap_resident")),
                     part(result, "resident", "heap_bytes"));
    assert_near(figure(result, "rss_bytes"), kernel_figure(pid, "smaps_rollup", "Rss"), MIB);
    return result;
}

static int64_t held_bytes(pid_t pid)
{
    return kernel_figure(pid, "smaps_rollup", "Anonymous") +
           kernel_figure(pid, "smaps_rollup", "Swap");
}

int64_t mixed_check_trim(pid_t pid)
{
    int64_t predicted = figure(ask(pid, "trim --dry-run"), "reclaimable_bytes");
    int64_t before = held_bytes(pid);
    ask(pid, "trim");
    int64_t released = before - held_bytes(pid);
    assert_near(predicted, released, max_u64(llabs(released) * 3 / 100, MIB));
    ck_assert_int_le(figure(ask(pid, "trim --dry-run"), "reclaimable_bytes"), 64 * KIB);
    return released;
}
