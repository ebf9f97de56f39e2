/* Links the agent, calls its API, and looks at what the agent has done to the process. */
/* build: LINK_AGENT */
#include <windows.h>

#include <aclapi.h>
#include <sddl.h>
#include <tlhelp32.h>

#include "agent/hpcmd.h"
#include "protocol/attach.h"
#include "tests/hosts/host.h"

attach_entry hpcmd_attach;

static char pipe_name[64];
static struct hpcmd_error error;

static void answer(const char *params, struct hpcmd_reply *reply, void *context)
{
    (void)context;
    hpcmd_reply_result(reply, params);
}

static void hang(const char *params, struct hpcmd_reply *reply, void *context)
{
    (void)params;
    (void)reply;
    host_say("waiting");
    WaitForSingleObject(context, INFINITE);
}

static int count_threads(void)
{
    int count = 0;
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 thread = {.dwSize = sizeof thread};
    for (BOOL more = Thread32First(snapshot, &thread); more;
         more = Thread32Next(snapshot, &thread)) {
        count += thread.th32OwnerProcessID == GetCurrentProcessId();
    }
    CloseHandle(snapshot);
    return count;
}

static void say_access(void)
{
    HANDLE pipe = CreateFileA(pipe_name, GENERIC_READ, 0, NULL, OPEN_EXISTING, 0, NULL);
    void *descriptor = NULL;
    char *list = NULL;
    char *user = NULL;
    HANDLE token = NULL;
    union {
        TOKEN_USER head;
        char room[256];
    } own;
    GetSecurityInfo(pipe, SE_KERNEL_OBJECT, DACL_SECURITY_INFORMATION, NULL, NULL, NULL, NULL,
                    &descriptor);
    ConvertSecurityDescriptorToStringSecurityDescriptorA(descriptor, SDDL_REVISION_1,
                                                         DACL_SECURITY_INFORMATION, &list, NULL);
    OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token);
    GetTokenInformation(token, TokenUser, &own, sizeof own, &(DWORD){0});
    ConvertSidToStringSidA(own.head.User.Sid, &user);
    host_say("%s\n%s", user, list);
    CloseHandle(pipe);
}

static void start_beside_squatter(void)
{
    HANDLE squatter =
        CreateNamedPipeA(pipe_name, PIPE_ACCESS_DUPLEX, 0, PIPE_UNLIMITED_INSTANCES, 0, 0, 0, NULL);
    host_say("%s", hpcmd_start(NULL, &error) == 0 ? "started" : error.message);
    CloseHandle(squatter);
}

static int count_bytes(const void *data, size_t size, void *total)
{
    free(host_keep(malloc(size)));
    *(size_t *)total += data != NULL ? size : 0;
    return 0;
}

static void dump_itself(void)
{
    char *result = NULL;
    size_t total = 0;
    SetLastError(4242);
    int status = hpcmd_heap_dump(NULL, count_bytes, &total, &result, &error);
    host_say("{\"received\":%llu,\"last_error\":%lu,\"result\":%s}", (unsigned long long)total,
             GetLastError(), status == 0 ? result : error.message);
    hpcmd_free(result);
}

static void say_pipes(void)
{
    char second[64];
    snprintf(second, sizeof second, "\\\\.\\pipe\\second.%lu", GetCurrentProcessId());
    host_say("%d %d", WaitNamedPipeA(pipe_name, 1), WaitNamedPipeA(second, 1));
}

static void stop_at_exit(void)
{
    hpcmd_stop(NULL);
}

int main(void)
{
    snprintf(pipe_name, sizeof pipe_name, "\\\\.\\pipe\\hpcmd.%lu", GetCurrentProcessId());
    hpcmd_register("echo", "Answers with its options.", answer, NULL, NULL);
    HANDLE released = CreateEventA(NULL, TRUE, FALSE, NULL);
    hpcmd_register("hang", "Waits until it is released.", hang, released, NULL);
    atexit(stop_at_exit);
    host_say("ready");
    for (const char *line = host_listen(); line != NULL; line = host_listen()) {
        if (strcmp(line, "access") == 0) {
            say_access();
        } else if (strcmp(line, "squat") == 0) {
            start_beside_squatter();
        } else if (strcmp(line, "dump") == 0) {
            dump_itself();
        } else if (strcmp(line, "stop") == 0) {
            hpcmd_stop(NULL);
            host_say("%d", count_threads());
        } else if (strcmp(line, "try_stop") == 0) {
            host_say("%s", hpcmd_stop(&error) == 0 ? "stopped" : error.code);
        } else if (strcmp(line, "release") == 0) {
            host_say("%d", SetEvent(released));
        } else if (strcmp(line, "pipes") == 0) {
            say_pipes();
        } else if (strcmp(line, "idle") == 0) {
            struct attach_request request = {.size = sizeof request, .idle_ms = 100};
            host_say("%d", hpcmd_attach(&request));
        } else if (strcmp(line, "traces") == 0) {
            host_say("%u %d %d", GetErrorMode(), GetModuleHandleA("user32.dll") != NULL,
                     GetModuleHandleA("ws2_32.dll") != NULL);
        } else {
            host_say("%s", hpcmd_start(line, &error) == 0 ? "started" : error.message);
        }
    }
    return 0;
}
