#include "cli/diagnose/diagnosis.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cli/render/table.h"

json_t *diagnosis_add(const struct diagnosis *diagnosis, const char *kind, uint64_t bytes,
                      const char *format, ...)
{
    json_t *finding = json_push_object(diagnosis->findings);
    json_put_text(finding, "kind", kind);
    json_put_figure(finding, "bytes", bytes);
    va_list arguments;
    va_start(arguments, format);
    char summary[1024];
    vsnprintf(summary, sizeof summary, format, arguments);
    va_end(arguments);
    json_put_text(finding, "summary", summary);
    return finding;
}

uint64_t diagnosis_figure(const struct diagnosis *diagnosis, const char *group, const char *key)
{
    return json_get_or_zero(json_object_get(diagnosis->stats, group), key);
}

const char *diagnosis_if_running(const struct diagnosis *diagnosis, const char *text)
{
    return diagnosis->is_core ? "" : text;
}

const json_t *stats_heap(const json_t *stats, size_t index)
{
    return json_array_get(json_object_get(stats, "heaps"), index);
}

bool stats_list_several_heaps(const json_t *stats)
{
    return json_array_size(json_object_get(stats, "heaps")) > 1;
}

bool stats_have_measured_heaps(const json_t *stats)
{
    return json_object_get(stats_heap(stats, 0), "resident") != NULL &&
           json_object_get(stats, "heap_resident") != NULL;
}

bool stats_tell_heap_apart(const json_t *stats)
{
    return json_object_get(json_object_get(stats, "resident"), "heap_bytes") != NULL;
}
