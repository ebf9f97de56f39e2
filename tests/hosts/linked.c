/* Links the agent, registers a command, and says who it runs as. */
/* build: LINK_AGENT */
#include <sched.h>
#include <sys/resource.h>

#include "agent/hpcmd.h"
#include "tests/hosts/host.h"

static void nothing(const char *params, struct hpcmd_reply *reply, void *context)
{
    (void)params;
    (void)reply;
    (void)context;
}

int main(void)
{
    hpcmd_register("nothing", "Does nothing.", nothing, NULL, NULL);
    host_say("ready");
    for (const char *line = host_listen(); line != NULL; line = host_listen()) {
        if (strcmp(line, "user") == 0) {
            host_say("%d", geteuid());
        } else if (strcmp(line, "unshare") == 0) {
            host_say("%d", unshare(CLONE_FS));
        } else {
            host_say("%d", hpcmd_start(line, NULL));
        }
    }
    return 0;
}
