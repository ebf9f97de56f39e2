#include "cli/profile/formats.h"

#include <string.h>

static format_writer *find_writer(const char *name, struct error *err)
{
    if (output_has_ending(name, ".pb.gz")) {
        return pprof_write;
    }
    if (output_has_ending(name, ".folded") || strcmp(name, "-") == 0) {
        return folded_write;
    }
    if (output_has_ending(name, ".html")) {
        return flame_write;
    }
    error_set(err, ERROR_USAGE, "the ending of %.300s names no format", name);
    error_hint(err, "use .pb.gz for pprof, .folded for folded stacks, or .html for a flame graph");
    return NULL;
}

bool formats_has_ending(const char *name)
{
    struct error ignored;
    return strcmp(name, "-") != 0 && find_writer(name, &ignored) != NULL;
}

bool formats_check_name(const char *name, struct error *err)
{
    return find_writer(name, err) != NULL;
}

static bool has_shrunk_site(const json_t *result, enum measure ranking)
{
    const json_t *sites = json_object_get(result, "sites");
    for (size_t i = 0; i < json_array_size(sites); i++) {
        if (profile_amount(json_array_get(sites, i), ranking) < 0) {
            return true;
        }
    }
    return false;
}

bool formats_write(struct output *output, json_t *result, enum measure ranking, struct error *err)
{
    format_writer *write = find_writer(output->path, err);
    if (write == folded_write && has_shrunk_site(result, ranking)) {
        json_put_note(result, "speedscope and flamegraph.pl drop negative lines, and so hide what "
                              "has shrunk; write a diff as .html or .pb.gz");
    }
    return write != NULL && write(result, ranking, output_sink(output), err);
}
