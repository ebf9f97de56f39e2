/* One thread that spends most of its time in malloc() and free(), which then take no lock. It never
 * loses a block, and ends with its input.
 */
/* build: -static -s */
#include <poll.h>

#include "tests/hosts/host.h"

enum {
    SLOTS = 2000
};

static void *volatile slots[SLOTS];

int main(void)
{
    unsigned seed = 1;
    for (size_t i = 0; i < SLOTS; i++) {
        slots[i] = malloc(2000);
    }
    host_say("ready");
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0) {
        for (int round = 0; round < 10000; round++) {
            size_t i = (size_t)rand_r(&seed) % SLOTS;
            void *old = slots[i];
            slots[i] = malloc(1100 + (size_t)rand_r(&seed) % 3000);
            free(old);
        }
    }
    return 0;
}
