/* Checks of the tree of owners against a host that answers an account's name with its bytes. */
#pragma once

#include "common/array.h"
#include "tests/support/results.h"

#define WHOLE_TREE "--depth 30 --top 1000"

struct account {
    const char *name;
    const char *path;
    const char *type; /* "" if there must be none */
    int64_t entries;  /* 0 if there must be no such figure */
};

void must_run(const char *command);
/* Runs holders, and checks that the tree adds up. */
json_t *all_owners(pid_t pid, const char *options);
/* The owner must be there. */
const json_t *owner_at(const json_t *result, const char *path);
int64_t blocks_under(const json_t *result, const char *path, const char *type);
void check_accounts(struct host *host, const json_t *result, const struct account *accounts,
                    size_t count);
/* What a global of that host is called once the host is stripped. */
const char *unnamed_global(const char *host, const char *symbol);
