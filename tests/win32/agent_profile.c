/* The profiler under the C runtime of Windows, in a host that is attached to. */
#include "tests/support/harness.h"

static const char *function_at(const json_t *site, size_t index)
{
    return json_get_text(json_array_get(json_object_get(site, "frames"), index), "function");
}

static json_t *site_of(const json_t *profile, const char *function, int64_t bytes)
{
    size_t i = 0;
    json_t *site = NULL;
    json_t *found = NULL;
    json_array_foreach (json_object_get(profile, "sites"), i, site) {
        if (figure(site, "allocated_bytes") == bytes) {
            ck_assert_msg(found == NULL, "%s is counted twice", function);
            found = site;
        }
    }
    ck_assert_msg(found != NULL, "%s is not counted", function);
    ck_assert_str_eq(function_at(found, 0), function);
    return found;
}

START_TEST(each_way_to_allocate_counts_once_with_its_whole_stack_and_stopping_undoes_the_hooks)
{
    static const struct {
        const char *function;
        int64_t bytes;
        bool is_live;
    } known[] = {
        {"by_malloc", 1001, true},      {"by_calloc", 2002, true},
        {"by_realloc", 300003, true},   {"by_heap_alloc", 4004, true},
        {"by_local_alloc", 5005, true}, {"by_virtual_alloc", MIB, true},
        {"freed", 6006, false},         {"freed_pages", 2 * MIB, false},
        {"destroyed", 7007, false},     {"DllMain", 50021, true},
    };
    struct host host = host_start(HOSTS "sites");
    char *addresses = host_ask(&host, "addresses");
    ck_assert_ptr_null(json_object_get(ask(host.pid, "profile_start --interval 0"), "notes"));
    ck_assert_str_ne(host_ask(&host, "addresses"), addresses);
    ck_assert_str_eq(host_ask(&host, "allocate"), "done");
    json_t *profile = ask(host.pid, "profile_dump");
    for (size_t i = 0; i < sizeof known / sizeof known[0]; i++) {
        json_t *site = site_of(profile, known[i].function, known[i].bytes);
        ck_assert_int_eq(figure(site, "live_bytes"), known[i].is_live ? known[i].bytes : 0);
    }
    ck_assert_int_eq(figure(profile, "dropped_samples"), 0);

    json_t *deep = site_of(profile, "descend", 8008);
    for (size_t i = 0; i < 60; i++) {
        ck_assert_str_eq(function_at(deep, i), "descend");
    }
    ck_assert_str_eq(function_at(deep, 60), "allocate_on_thread");
    ck_assert_str_eq(function_at(deep, 61), "BaseThreadInitThunk");
    ck_assert_str_eq(function_at(deep, 62), "RtlUserThreadStart");
    ck_assert(json_get_flag(deep, "complete"));

    ask(host.pid, "profile_stop");
    json_t *holders = json_object_get(ask(host.pid, "holders --top 1000"), "holders");
    ck_assert_int_gt(json_array_size(holders), 5);
    for (size_t i = 0; i < json_array_size(holders); i++) {
        ck_assert_ptr_null(strstr(json_get_text(json_array_get(holders, i), "name"), "hpcmd.dll"));
    }
    ck_assert_str_eq(host_ask(&host, "addresses"), addresses);
    ck_assert_str_eq(host_ask(&host, "allocate"), "done");
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(a_stack_ends_at_generated_code_whose_runtime_is_not_called_from_malloc)
{
    struct host host = host_start(HOSTS "sites");
    ask(host.pid, "profile_start --interval 0");
    ck_assert_str_eq(host_ask(&host, "generate"), "done");
    json_t *site = site_of(ask(host.pid, "profile_dump"), "below_generated_code", 9009);
    ck_assert_int_eq(json_array_size(json_object_get(site, "frames")), 2);
    ck_assert(!json_get_flag(site, "complete"));
}
END_TEST

int main(void)
{
    return RUN_TESTS(
        each_way_to_allocate_counts_once_with_its_whole_stack_and_stopping_undoes_the_hooks,
        a_stack_ends_at_generated_code_whose_runtime_is_not_called_from_malloc);
}
