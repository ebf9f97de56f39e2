#include "tests/support/owners.h"

#include <stdlib.h>

void must_run(const char *command)
{
    struct outcome outcome = shell("%s", command);
    ck_assert_msg(outcome.status == 0, "%s: %.2000s", command, outcome.err);
}

/* NOLINTNEXTLINE(misc-no-recursion): the tree's depth bounds it */
static int64_t sum_below(const json_t *parent)
{
    int64_t sum = 0;
    size_t i = 0;
    const json_t *owner = NULL;
    json_array_foreach (json_object_get(parent, "owners"), i, owner) {
        ck_assert_int_eq(figure(owner, "bytes"), figure(owner, "own_bytes") + sum_below(owner));
        ck_assert_int_le(figure(owner, "shared_bytes"), figure(owner, "bytes"));
        sum += figure(owner, "bytes");
    }
    return sum;
}

json_t *all_owners(pid_t pid, const char *options)
{
    json_t *result = ask(pid, "holders " WHOLE_TREE " %s", options);
    ck_assert_int_eq(sum_below(result), figure(result, "held_bytes"));
    return result;
}

/* NOLINTNEXTLINE(misc-no-recursion): the tree's depth bounds it */
static const json_t *search(const json_t *parent, const char *path)
{
    const json_t *found = find_entry(parent, "owners", "path", path);
    const json_t *owners = json_object_get(parent, "owners");
    for (size_t i = 0; found == NULL && i < json_array_size(owners); i++) {
        found = search(json_array_get(owners, i), path);
    }
    return found;
}

const json_t *owner_at(const json_t *result, const char *path)
{
    const json_t *owner = search(result, path);
    ck_assert_msg(owner != NULL, "no owner %s in %s", path,
                  shown(json_object_get(result, "owners")));
    return owner;
}

int64_t blocks_under(const json_t *result, const char *path, const char *type)
{
    return figure(named(owner_at(result, path), "types", type), "blocks");
}

void check_accounts(struct host *host, const json_t *result, const struct account *accounts,
                    size_t count)
{
    for (const struct account *account = accounts; account < accounts + count; account++) {
        const json_t *owner = owner_at(result, account->path);
        const char *form = "%s: %s, %lld entries, %lld bytes";
        const char *found = text(form, account->path, json_get_text(owner, "type"),
                                 (long long)json_integer_value(json_object_get(owner, "entries")),
                                 (long long)figure(owner, "bytes"));
        const char *expected = text(form, account->path, account->type, (long long)account->entries,
                                    (long long)host_number(host, "%s", account->name));
        ck_assert_str_eq(found, expected);
    }
}

const char *unnamed_global(const char *host, const char *symbol)
{
    const char *address =
        shell("nm " HOSTS "%s | awk '$3 == \"%s\" { print $1 }'", host, symbol).out;
    return text("%s+0x%llx", host, strtoull(address, NULL, 16));
}
