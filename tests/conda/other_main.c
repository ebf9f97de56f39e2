/* Preloaded, it has a program run its constructors, and then other_main() in place of its own. */
#include <dlfcn.h>
#include <stddef.h>

typedef int start_function(int (*entry)(void), int argc, char **argv, void *init, void *fini,
                           void *loader_fini, void *stack_end);

int other_main(void);
/* NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier): glibc's name */
start_function __libc_start_main;

int __libc_start_main(int (*entry)(void), int argc, char **argv, void *init, void *fini,
                      void *loader_fini, void *stack_end)
{
    (void)entry;
    start_function *start = NULL;
    *(void **)&start = dlsym(RTLD_NEXT, "__libc_start_main");
    return start(other_main, argc, argv, init, fini, loader_fini, stack_end);
}
/* NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier) */
