/* bump_malloc.c with tcmalloc's interface: it tells its figures, and has an unknown layout. */
/* build: -shared -fPIC -fno-builtin -Wl,-Bsymbolic */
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
    *value = strcmp(name, "generic.current_allocated_bytes") == 0 ? in_use_bytes : 0;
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
