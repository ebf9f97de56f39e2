#include <stdlib.h>

#include "common/array.h"
#include "tests/support/harness.h"

struct item {
    uint64_t key;
    uint64_t payload[2];
};

START_TEST(sort_agrees_with_qsort_and_rank_with_counting)
{
    unsigned seed = 1;
    for (size_t count = 1; count < 300; count++) {
        ARRAY(struct item) items = {0};
        struct item expected[300];
        uint64_t probe = (uint64_t)(rand_r(&seed) % 100) << 57;
        size_t below = 0;
        for (size_t i = 0; i < count; i++) {
            uint64_t key = (uint64_t)(rand_r(&seed) % 100) << 57;
            expected[i] = (struct item){key, {~key, key}};
            below += ARRAY_PUSH(&items, expected[i]) && key <= probe;
        }
        ARRAY_SORT(&items, array_compare_keys);
        qsort(expected, count, sizeof *expected, array_compare_keys);
        ck_assert(items.items != NULL &&
                  memcmp(items.items, expected, count * sizeof *expected) == 0);
        ck_assert_uint_eq(ARRAY_RANK(&items, probe), below);
        ARRAY_FREE(&items);
    }
}
END_TEST

START_TEST(an_empty_array_sorts_and_a_size_that_overflows_is_refused)
{
    ARRAY(struct item) items = {0};
    ARRAY_SORT(&items, array_compare_keys);
    ck_assert_uint_eq(ARRAY_RANK(&items, 5), 0);
    ck_assert(!ARRAY_RESERVE(&items, SIZE_MAX / sizeof(struct item) + 2));
    ck_assert_uint_eq(items.capacity, 0);
}
END_TEST

int main(void)
{
    return RUN_TESTS(sort_agrees_with_qsort_and_rank_with_counting,
                     an_empty_array_sorts_and_a_size_that_overflows_is_refused);
}
