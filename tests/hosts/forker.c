/* Answers "worker" with the pid of a new child, and "daemon" with that of a grandchild in a session
 * of its own. They end with its input.
 */
#include <poll.h>

#include "tests/hosts/host.h"

int main(void)
{
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        if (fork() != 0) {
            continue;
        }
        if (strcmp(line, "daemon") != 0 || (setsid() > 0 && fork() == 0)) {
            host_say("%d", getpid());
            poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, -1);
        }
        _exit(0);
    }
    return 0;
}
