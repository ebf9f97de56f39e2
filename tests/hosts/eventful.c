/* Adds events of its own. */
/* build: LINK_AGENT */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

#include "agent/hpcmd.h"
#include "tests/hosts/host.h"

enum {
    THREADS = 4,
    EVENTS_EACH = 50000
};

static atomic_int next_number;

/* All values of an event are the same, so a torn one shows. */
static void *flood(void *unused)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"};
    struct hpcmd_value values[12];
    for (int i = 0; i < EVENTS_EACH; i++) {
        int number = next_number++;
        for (size_t at = 0; at < 12; at++) {
            values[at] = (struct hpcmd_value){names[at], number};
        }
        hpcmd_event("flood", 0, values, 12, NULL);
        if (i % 200 == 0) {
            usleep(1000);
        }
    }
    return unused;
}

static int count_refusals(void)
{
    struct hpcmd_value many[13] = {{"a", 1}};
    struct hpcmd_error error;
    return -(hpcmd_event(NULL, 0, NULL, 0, &error) + hpcmd_event("", 0, NULL, 0, NULL) +
             hpcmd_event("a name that is 32 bytes long....", 0, NULL, 0, NULL) +
             hpcmd_event("bad", -1, NULL, 0, NULL) + hpcmd_event("bad", NAN, NULL, 0, NULL) +
             hpcmd_event("bad", 0, NULL, 1, NULL) + hpcmd_event("bad", 0, many, 2, NULL) +
             hpcmd_event("bad", 0, many, 13, NULL) +
             hpcmd_event("bad", 0, &(struct hpcmd_value){"a", INFINITY}, 1, NULL) +
             hpcmd_execute("set", "{\"timeline\":\"1s\"}", NULL, NULL));
}

int main(void)
{
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        int status = 0;
        pthread_t threads[THREADS];
        if (strcmp(line, "gc") == 0) {
            struct hpcmd_value values[] = {
                {"freed_bytes", 5e9}, {"mark_ms", 1.25}, {"\xff\033[2J", -3}};
            status = hpcmd_event("gc", 12.5, values, 3, NULL) +
                     hpcmd_event("<b>\xfe\n", 0, NULL, 0, NULL);
        } else if (strcmp(line, "bad") == 0) {
            status = count_refusals();
        } else if (strcmp(line, "start") == 0) {
            status = hpcmd_start("timeline=100ms", NULL);
        } else if (strcmp(line, "flood") == 0) {
            for (size_t i = 0; i < THREADS; i++) {
                pthread_create(&threads[i], NULL, flood, NULL);
            }
            host_say("flooding");
            for (size_t i = 0; i < THREADS; i++) {
                pthread_join(threads[i], NULL);
            }
        }
        host_say("%d", status);
    }
    return 0;
}
