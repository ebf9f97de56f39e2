/* huge_writer owner|unreserved|worker BYTES
 *
 * It has that many bytes of private hugetlb pages, and writes to all of them for each line of
 * input. Its first line after "ready" is its pid, since a worker is the child of a fork.
 */
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/hosts/ledger.h"

enum {
    NO_SETUP = 92,
    STRIDE = 1 << 20
};

static void become_worker(char *pages, size_t size)
{
    int ends[2];
    if (pipe(ends) != 0) {
        _exit(NO_SETUP);
    }
    if (fork() == 0) {
        close(ends[1]);
        host_keep(pages + read(ends[0], &(char){0}, 1));
        return;
    }
    int status = 0;
    munmap(pages, size);
    close(ends[1]);
    wait(&status);
    _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

int main(int count, char **words)
{
    size_t size = count == 3 ? strtoul(words[2], NULL, 10) : 0;
    int reserve = size > 0 && strcmp(words[1], "unreserved") == 0 ? MAP_NORESERVE : 0;
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | reserve, -1, 0);
    if (pages == MAP_FAILED) {
        return NO_SETUP;
    }
    for (size_t at = 0; at < size; at += STRIDE) {
        *(void **)(pages + at + 8) = memset(fresh(STRIDE / 8), 1, STRIDE / 8);
    }
    if (strcmp(words[1], "worker") == 0) {
        become_worker(pages, size);
    }
    scrub();
    host_say("ready");
    host_say("%d", getpid());
    while (host_listen() != NULL) {
        for (size_t at = 0; at < size; at += STRIDE) {
            ((volatile char *)pages)[at]++;
        }
        host_say("ok");
    }
    return 0;
}
