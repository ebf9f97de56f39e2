/* Usage: stand_in PID [REPLY...]. Serves the pipe of that process, or its own for 0, and is no
 * agent: it answers requests with the replies, and then no more.
 * A line of input is answered with the bytes that clients have sent.
 */
#include <windows.h>

#include "tests/hosts/host.h"

static char **replies;
static volatile LONG bytes_received;

static HANDLE serve(DWORD pid)
{
    char name[64];
    snprintf(name, sizeof name, "\\\\.\\pipe\\hpcmd.%lu", pid);
    return CreateNamedPipeA(name, PIPE_ACCESS_DUPLEX, 0, PIPE_UNLIMITED_INSTANCES, 65536, 65536, 0,
                            NULL);
}

static DWORD WINAPI answer(void *pipe)
{
    char request[4096];
    DWORD size = 0;
    ConnectNamedPipe(pipe, NULL);
    for (char **reply = replies; ReadFile(pipe, request, sizeof request, &size, NULL);) {
        InterlockedAdd(&bytes_received, (LONG)size);
        if (*reply != NULL) {
            WriteFile(pipe, *reply, (DWORD)strlen(*reply), &size, NULL);
            WriteFile(pipe, "\n", 1, &size, NULL);
            reply++;
        }
    }
    return 0;
}

int main(int count, char **arguments)
{
    DWORD pid = count > 1 ? (DWORD)atoi(arguments[1]) : 0;
    pid = pid != 0 ? pid : GetCurrentProcessId();
    replies = arguments + (count > 1 ? 2 : 1);
    for (int i = 0; i < 8; i++) {
        CreateThread(NULL, 0, answer, serve(pid), 0, NULL);
    }

    host_say("ready");
    while (host_listen() != NULL) {
        host_say("{\"bytes\": %ld}", bytes_received);
    }
    return 0;
}
