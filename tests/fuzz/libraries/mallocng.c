/* Linked with musl's libc.a, this makes its malloc a library that a process on glibc can open. */
#include <stddef.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): musl's names */
extern struct {
    size_t flags;
    size_t *auxv;
} __libc;
void *__libc_malloc_impl(size_t size);
void __libc_free(void *block);
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */

void *musl_malloc(size_t size);
void musl_free(void *block);

void *musl_malloc(size_t size)
{
    static size_t no_entries[2];
    __libc.auxv = no_entries;
    return __libc_malloc_impl(size);
}

void musl_free(void *block)
{
    __libc_free(block);
}
