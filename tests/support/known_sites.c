#include "tests/support/known_sites.h"

#include <stdlib.h>

struct host known_sites_profiled(const char *program, json_t **lines)
{
    struct host host = host_start(PRELOAD "%s", program);
    ask(host.pid, "profile_start --interval 0");
    json_t *answer = parse(host_ask(&host, "allocate"));
    if (lines != NULL) {
        *lines = answer;
    }
    return host;
}

struct host known_sites_renamed(const char *name)
{
    setenv("NEW_NAME", name, 1);
    struct outcome outcome =
        shell("objcopy --redefine-sym \"renamed=$NEW_NAME\" " KNOWN_SITES " copy");
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    return known_sites_profiled("./copy", NULL);
}
