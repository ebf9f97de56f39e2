/* Only types need a temporary file, and on Windows hpcmd reads none. */
#include "cli/files/scratch.h"

bool scratch_open(struct scratch *scratch, const struct output *beside, uint64_t expected_bytes,
                  struct error *err)
{
    (void)scratch;
    (void)beside;
    (void)expected_bytes;
    return error_set(err, ERROR_UNSUPPORTED, "hpcmd makes no temporary file on Windows");
}

struct sink scratch_sink(struct scratch *scratch)
{
    (void)scratch;
    return (struct sink){0};
}

bool scratch_replay(const struct scratch *scratch, struct sink sink, struct error *err)
{
    (void)sink;
    return scratch_open((struct scratch *)scratch, NULL, 0, err);
}

void scratch_close(struct scratch *scratch)
{
    (void)scratch;
}
