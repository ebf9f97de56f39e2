#include "cli/core_commands.h"

#include <string.h>

static const char *const names[] = {"diagnose",     "leaks",       "holders", "heap_histogram",
                                    "heap_dump",    "malloc_info", "maps",    "threads",
                                    "native_stats", "heaps"};

bool core_commands_include(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

static bool refuse_command(const struct invocation *step, struct error *err)
{
    if (step->spec == NULL) {
        error_set(err, ERROR_UNKNOWN_COMMAND, "a core file has no command '%.100s'", step->name);
    } else {
        error_set(err, ERROR_UNSUPPORTED, "%s needs a running process, not a core file",
                  step->name);
    }
    struct buffer list = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        buffer_printf(&list, "%s%s", i > 0 ? ", " : "", names[i]);
    }
    error_hint(err, "these read one: %s", buffer_text(&list));
    buffer_free(&list);
    return false;
}

bool core_commands_check(const struct invocation *step, struct error *err)
{
    if (!core_commands_include(step->name) && !json_get_flag(step->given, "dry_run")) {
        return refuse_command(step, err);
    }
    if (json_get_flag(step->given, "baseline") || json_get_flag(step->given, "diff")) {
        error_set(err, ERROR_UNSUPPORTED, "a core file keeps no baseline");
        return error_hint(err, "compare two with: hpcmd analyze CORE EARLIER_CORE");
    }
    return true;
}
