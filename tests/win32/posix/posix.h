/* What the shared hosts use of POSIX and glibc, and mingw lacks. It is read before each of them. */
#pragma once

#include <malloc.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define setlinebuf(stream) setvbuf(stream, NULL, _IONBF, 0)
#define pthread_setname_np posix_name_thread
/* What _aligned_malloc() returns, free() does not take. No shared host checks the alignment. */
#define aligned_alloc(alignment, size) malloc(size)

/* Only the bytes in used and in free blocks are set, from a walk of all heaps. */
struct mallinfo2 {
    size_t arena, ordblks, smblks, hblks, hblkhd, fsmblks, uordblks, fordblks, keepcost;
};

struct mallinfo2 mallinfo2(void);
size_t malloc_usable_size(void *block);
void explicit_bzero(void *data, size_t size);
int pause(void);
int rand_r(unsigned *seed);

/* For what Windows has no likeness of. A host that gets there ends with status 93. */
int posix_missing(void);
#define fork() posix_missing()
#define wait(status) posix_missing()
#define setns(fd, kind) ((void)(fd), posix_missing())
#define mallopt(name, value) posix_missing()
#define madvise(address, size, advice) posix_missing()
#define dlclose(library) posix_missing()
#define sigset_t int
#define sigemptyset(set) ((void)(set))
#define sigaddset(set, signal) ((void)0)
#define sigprocmask(how, set, before) posix_missing()
#define sigwait(set, signal) ((void)(signal), posix_missing())
#define WIFEXITED(status) 0
#define WEXITSTATUS(status) (status)
#define malloc_trim(pad) _heapmin()

#ifdef __cplusplus
}
#endif
