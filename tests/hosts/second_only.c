/* Takes 1,000 blocks from the allocator that -DOWN_MALLOC=NAME names, and loses every tenth. It
 * uses nothing that calls malloc(), such as stdio.
 */
#include "tests/hosts/ledger.h"

#ifdef OWN_MALLOC
void *OWN_MALLOC(size_t size);
#else
#define OWN_MALLOC malloc
#endif

enum {
    BLOCKS = 1000,
    BLOCK_BYTES = 4096
};

static void *volatile kept[BLOCKS];

static NOINLINE void fill(void)
{
    for (size_t i = 0; i < BLOCKS; i++) {
        kept[i] = memset(host_keep(OWN_MALLOC(BLOCK_BYTES)), 1, BLOCK_BYTES);
    }
    for (size_t i = 5; i < BLOCKS; i += 10) {
        kept[i] = NULL;
    }
}

int main(void)
{
    static const char ready[] = "ready\n";
    fill();
    scrub();
    char byte = 0;
    return write(STDOUT_FILENO, ready, sizeof ready - 1) < 0 || read(STDIN_FILENO, &byte, 1) < 0;
}
