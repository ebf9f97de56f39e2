/* The client is loaded only when it is asked for, as libdw does: it brings curl and TLS along. */
#include "cli/symbols/debuginfod_linux.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

typedef void *client_opener(void);
/* With a length of 0, the id is a string of hex digits. */
typedef int debug_finder(void *client, const char *id, int length, char **path);

int debuginfod_fetch(const char *build_id)
{
    static bool has_tried;
    static void *client;
    static debug_finder *find;
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!has_tried && servers != NULL && servers[0] != '\0') {
        has_tried = true;
        void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
        client_opener *begin =
            library != NULL ? (client_opener *)dlsym(library, "debuginfod_begin") : NULL;
        find = begin != NULL ? (debug_finder *)dlsym(library, "debuginfod_find_debuginfo") : NULL;
        client = find != NULL ? begin() : NULL;
    }
    int fd = client != NULL ? find(client, build_id, 0, NULL) : -1;
    return fd >= 0 ? fd : -1;
}
