/* bump_malloc.c with tcmalloc's interface: it tells its figures, and has an unknown layout. */
/* build: -shared -fPIC -fno-builtin -Wl,-Bsymbolic */
#include <stdbool.h>
#include <stdlib.h>

#include "tests/hosts/bump_malloc.c" /* NOLINT(bugprone-suspicious-include) */

/* NOLINTBEGIN(readability-identifier-naming): tcmalloc's names */
void *tc_malloc(size_t size);
void tc_free(void *block);
const char *tc_version(const int *major, const int *minor, const char **patch);
int MallocExtension_GetNumericProperty(const char *name, size_t *value);
void MallocExtension_GetStats(char *text, int size);
void MallocExtension_ReleaseToSystem(size_t bytes);

void *tc_malloc(size_t size)
{
    return memalign(UNIT, size);
}

void tc_free(void *block)
{
    release(block);
}

const char *tc_version(const int *major, const int *minor, const char **patch)
{
    (void)major;
    (void)minor;
    (void)patch;
    return "gperftools 99";
}

int MallocExtension_GetNumericProperty(const char *name, size_t *value)
{
    bool is_in_use = strcmp(name, "generic.current_allocated_bytes") == 0;
    *value = is_in_use ? in_use_bytes : 0;
    /* As when its counters are not read at one moment. */
    if (getenv("RACY") != NULL) {
        *value = is_in_use ? (size_t)-4096 : 4096;
    }
    return 1;
}

void MallocExtension_GetStats(char *text, int size)
{
    memset(text, 0, (size_t)size);
}

void MallocExtension_ReleaseToSystem(size_t bytes)
{
    (void)bytes;
}
/* NOLINTEND(readability-identifier-naming) */
