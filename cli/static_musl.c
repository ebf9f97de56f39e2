/* The CLI that goes with musl's agent is linked statically. elfutils would dlopen() the system's
 * debuginfod client, and with it a second C library that does not fit ours.
 */
#include <stddef.h>

void *__wrap_dlopen(const char *name,
                    int flags) /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
{
    (void)name;
    (void)flags;
    return NULL;
}
