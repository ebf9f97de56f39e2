/* Shapes its heap on request, and reports glibc's own figures as JSON. */
#include <malloc.h>
#include <pthread.h>

#include "tests/hosts/host.h"

static void **chain;

static void grow(size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++) {
        void **block = memset(malloc(size), 1, size);
        *block = chain;
        chain = block;
    }
}

/* Keeps one block in eight, so that free() itself can give nothing back. */
static void thin_out(void)
{
    for (void **kept = chain; kept != NULL; kept = *kept) {
        for (int i = 0; i < 7 && *kept != NULL; i++) {
            void **doomed = *kept;
            *kept = *doomed;
            free(doomed);
        }
    }
}

static void *mix(void *unused)
{
    grow(500, 40);
    grow(500, 700);
    grow(100, 30000);
    grow(20, 300000);
    thin_out();
    return unused;
}

int main(void)
{
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        pthread_t thread;
        char *rest = NULL;
        if (strncmp(line, "grow ", 5) == 0) {
            size_t count = strtoul(line + 5, &rest, 10);
            grow(count, strtoul(rest, NULL, 10));
        } else if (strcmp(line, "thin") == 0) {
            thin_out();
        } else if (strcmp(line, "mix") == 0) {
            pthread_create(&thread, NULL, mix, NULL);
            pthread_join(thread, NULL);
            mix(NULL);
        } else if (strncmp(line, "name ", 5) == 0) {
            pthread_setname_np(pthread_self(), line + 5);
        }
        struct mallinfo2 info = mallinfo2();
        host_say("{\"arena\":%zu,\"hblks\":%zu,\"hblkhd\":%zu,\"uordblks\":%zu,\"fordblks\":%zu,"
                 "\"fsmblks\":%zu,\"keepcost\":%zu,\"ordblks\":%zu,\"smblks\":%zu}",
                 info.arena, info.hblks, info.hblkhd, info.uordblks, info.fordblks, info.fsmblks,
                 info.keepcost, info.ordblks, info.smblks);
    }
    return 0;
}
