/* Goes before each host that is built for musl. missing.c has the functions. The steps of a host
 * that need mallinfo2(), coroutines or glibc's ways of binding are not run there.
 */
#pragma once

#include <stddef.h>

#define RTLD_DEEPBIND 0
#define dlvsym(library, name, version) dlsym(library, name)

struct mallinfo2 {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

struct mallinfo2 mallinfo2(void);
const char *strerrorname_np(int cause);
void closefrom(int first);

#pragma weak getcontext
#pragma weak makecontext
#pragma weak setcontext
