/* The owners in a stripped server, against its own account of its memory. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/results.h"
#include "tests/support/services.h"

enum {
    STATEMENTS = 3000
};

static int64_t bytes_of_contexts(struct host *session, const char *pattern)
{
    return host_number(session,
                       "select sum(total_bytes) from pg_backend_memory_contexts where name ~ '%s';",
                       pattern);
}

/* The topmost owner that is within 10% of `bytes`, other than `taken` and those below it. */
/* NOLINTNEXTLINE(misc-no-recursion): --depth bounds it */
static const json_t *find_owner(const json_t *parent, int64_t bytes, const json_t *taken)
{
    const json_t *owners = json_object_get(parent, "owners");
    for (size_t i = 0; i < json_array_size(owners); i++) {
        const json_t *owner = json_array_get(owners, i);
        if (owner == taken) {
            continue;
        }
        if (llabs(figure(owner, "bytes") - bytes) <= bytes / 10) {
            return owner;
        }
        const json_t *below = find_owner(owner, bytes, taken);
        if (below != NULL) {
            return below;
        }
    }
    return NULL;
}

static const json_t *require_owner(const json_t *result, const char *what, int64_t bytes,
                                   const json_t *taken)
{
    const json_t *owner = find_owner(result, bytes, taken);
    ck_assert_msg(owner != NULL, "no owner has the %lld bytes of %s: %s", (long long)bytes, what,
                  shown(json_object_get(result, "owners")));
    printf("%s: %.1f%% of %lld bytes under %s\n", what,
           100.0 * (double)figure(owner, "bytes") / (double)bytes, (long long)bytes,
           json_get_text(owner, "path"));
    fflush(stdout);
    return owner;
}

/* Gives 0 if no owner has that path. */
/* NOLINTNEXTLINE(misc-no-recursion): --depth bounds it */
static int64_t bytes_at(const json_t *parent, const char *path)
{
    int64_t bytes = 0;
    const json_t *owners = json_object_get(parent, "owners");
    for (size_t i = 0; i < json_array_size(owners); i++) {
        const json_t *owner = json_array_get(owners, i);
        bool found = strcmp(json_get_text(owner, "path"), path) == 0;
        bytes += found ? figure(owner, "bytes") : bytes_at(owner, path);
    }
    return bytes;
}

START_TEST(prepared_statements_and_a_sort_have_different_owners)
{
    struct service server = service_start_postgres();
    struct host session = host_spawn("psql -XAtq -v ON_ERROR_STOP=1 -h \"$PWD\" -p 5432 -U tester "
                                     "postgres");
    pid_t backend = (pid_t)host_number(&session, "select pg_backend_pid();");
    for (int i = 0; i < STATEMENTS; i++) {
        fprintf(session.input,
                "prepare s%d(int) as select abalance, bbalance from pgbench_accounts "
                "join pgbench_branches using (bid) where aid = $1 + %d;\n",
                i, i);
    }
    /* A cursor keeps its sort until the transaction ends. */
    host_ask(&session, "set work_mem = '256MB'; begin; declare sorted cursor for select aid, "
                       "filler || filler from pgbench_accounts order by aid % 1000; fetch sorted;");
    int64_t plan_bytes = bytes_of_contexts(&session, "^CachedPlan");
    int64_t sort_bytes = bytes_of_contexts(&session, "^(TupleSort|Caller tuples)");
    /* Only their sizes tell the two apart, and the sort's owner must not be above the other. */
    ck_assert_int_gt(sort_bytes, 10 << 20);
    ck_assert_int_gt(plan_bytes, sort_bytes * 3 / 2);

    json_t *result = ask(backend, "holders --depth 12");
    const json_t *plans = require_owner(result, "the statements", plan_bytes, NULL);
    const json_t *sort = require_owner(result, "the sort", sort_bytes, plans);

    /* Sizes could match by chance, so the sort ends, and only its owner may lose its bytes. */
    host_ask(&session, "commit; select 1;");
    result = ask(backend, "holders --depth 12");
    ck_assert_int_lt(bytes_at(result, json_get_text(sort, "path")), sort_bytes / 10);
    ck_assert_int_le(llabs(bytes_at(result, json_get_text(plans, "path")) - plan_bytes),
                     plan_bytes / 10);
    ck_assert_int_eq(host_finish(&session), 0);
    service_stop(&server);
}
END_TEST

int main(void)
{
    return RUN_TESTS(prepared_statements_and_a_sort_have_different_owners);
}
