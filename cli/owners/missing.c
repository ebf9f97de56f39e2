#include "cli/owners/missing.h"

#include <string.h>

#include "cli/render/table.h"
#include "cli/symbols/package.h"
#include "common/array.h"
#include "common/text.h"

enum {
    NOTABLE_DIVISOR = 10
};

static bool is_build_id(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdef");
    return digits > 2 && digits <= HEAP_BUILD_ID_DIGITS && text[digits] == '\0';
}

void missing_put_note(json_t *result, const json_t *owners_result, uint64_t min_bytes, pid_t pid)
{
    const json_t *entry = json_array_get(json_object_get(owners_result, "missing_debug_info"), 0);
    uint64_t bytes = json_get_figure(entry, "bytes");
    /* Nothing would give names to a module of Windows, whose debug information is not read. */
    bool is_of_windows = strchr(json_get_text(entry, "module"), '\\') != NULL ||
                         strstr(json_get_text(entry, "module"), ":/") != NULL;
    if (bytes == FIGURE_UNKNOWN || bytes < min_bytes || is_of_windows) {
        return;
    }
    struct heap_module module = {.path = (char *)json_get_text(entry, "module"),
                                 .build_id = (char *)json_get_text(entry, "build_id")};
    struct buffer remedy = {0};
    struct buffer package = {0};
    bool has_id = is_build_id(module.build_id);
    if (has_id && package_find(pid, &module, &package)) {
        buffer_printf(&remedy, "install the debug symbols of %s", buffer_text(&package));
    } else {
        buffer_printf(&remedy, "build it with -g");
    }
    if (has_id) {
        buffer_printf(&remedy,
                      ", put its debug file at /usr/lib/debug/.build-id/%.2s/%s.debug, or set "
                      "DEBUGINFOD_URLS",
                      module.build_id, module.build_id + 2);
    }
    json_put_note(result,
                  "%.200s has no debug information, and its variables own %s. For the names of "
                  "types and members, %s",
                  text_base_name(module.path), units_bytes(bytes).text, buffer_text(&remedy));
    buffer_free(&remedy);
    buffer_free(&package);
}

void missing_note_if_notable(json_t *result, const json_t *values, pid_t pid)
{
    if (!json_get_flag(values, "no_types")) {
        missing_put_note(result, result,
                         max_u64(MIB, json_get_figure(result, "held_bytes") / NOTABLE_DIVISOR),
                         pid);
    }
}
