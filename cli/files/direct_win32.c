/* On Windows every file goes through the system's cache. */
#include "cli/files/direct.h"

struct direct *direct_new(struct output *output)
{
    (void)output;
    return NULL;
}

struct sink direct_sink(struct direct *direct)
{
    (void)direct;
    return (struct sink){0};
}

bool direct_finish(struct direct *direct, struct error *err)
{
    (void)direct;
    (void)err;
    return true;
}

void direct_free(struct direct *direct)
{
    (void)direct;
}
