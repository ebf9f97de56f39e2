/* Links the agent, and makes the call of agent/hpcmd.h that each line names. */
/* build: LINK_AGENT */
#include <errno.h>

#include "agent/hpcmd.h"
#include "tests/hosts/ledger.h"

void *payload;

static void echo(const char *params, struct hpcmd_reply *reply, void *context)
{
    char result[512];
    snprintf(result, sizeof result, "{\"context\":\"%s\",\"params\":%s}", (char *)context, params);
    if (strstr(params, "fail") != NULL) {
        hpcmd_reply_error(reply, "as you wish");
    } else {
        hpcmd_reply_result(reply, strstr(params, "garble") != NULL ? "[" : result);
    }
}

static int write_to_file(const void *data, size_t size, void *file)
{
    free(host_keep(malloc(size)));
    return file == NULL || fwrite(data, 1, size, file) != size;
}

static NOINLINE int dump(const char *path, char **result, struct hpcmd_error *error)
{
    void *volatile local = fresh(12344);
    FILE *file = path[0] != '\0' ? fopen(path, "w") : NULL;
    errno = EDOM;
    int status = hpcmd_heap_dump(NULL, write_to_file, file, result, error);
    int after = errno;
    if (file != NULL) {
        fclose(file);
    }
    free(local);
    errno = after;
    return status;
}

static int call(const char *verb, char *rest, char **result, struct hpcmd_error *error)
{
    if (strcmp(verb, "start") == 0) {
        return hpcmd_start(rest, error);
    }
    if (strcmp(verb, "stop") == 0) {
        return hpcmd_stop(error);
    }
    if (strcmp(verb, "register") == 0) {
        return hpcmd_register(rest, "Says it back.", echo, "mine", error);
    }
    if (strcmp(verb, "dump") == 0) {
        return dump(rest, result, error);
    }
    const char *command = strsep(&rest, " ");
    return hpcmd_execute(command, rest, result, error);
}

int main(void)
{
    payload = fresh(54328);
    host_say("ready");
    for (char *line = NULL; (line = (char *)host_listen()) != NULL;) {
        const char *verb = strsep(&line, " ");
        char *result = NULL;
        struct hpcmd_error error;
        errno = EDOM;
        int status = call(verb, line != NULL ? line : "", &result, &error);
        if (errno != EDOM) {
            host_say("errno changed");
        } else if (status != 0) {
            host_say("%s: %s", error.code, error.message);
        } else {
            host_say("%s", result != NULL ? result : "ok");
        }
        hpcmd_free(result);
    }
    return 0;
}
