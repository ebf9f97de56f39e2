/* What the shared hosts use of POSIX and glibc, and mingw lacks. It is read before each of them. */
#pragma once

#include <malloc.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define malloc_usable_size _msize
#define setlinebuf(stream) setvbuf(stream, NULL, _IONBF, 0)
#define pthread_setname_np posix_name_thread

void explicit_bzero(void *data, size_t size);
int pause(void);
int rand_r(unsigned *seed);

#ifdef __cplusplus
}
#endif
