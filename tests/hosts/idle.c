/* Does nothing, and answers each line with "ok". */
#include "tests/hosts/host.h"

int main(void)
{
    host_say("ready");
    while (host_listen() != NULL) {
        host_say("ok");
    }
    return 0;
}
