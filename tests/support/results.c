#include "tests/support/results.h"

#include <stdarg.h>
#include <stdlib.h>

json_t *find_entry(const json_t *result, const char *key, const char *member, const char *value)
{
    size_t i = 0;
    json_t *entry = NULL;
    json_array_foreach (json_object_get(result, key), i, entry) {
        if (strcmp(json_get_text(entry, member), value) == 0) {
            return entry;
        }
    }
    return NULL;
}

json_t *named(const json_t *result, const char *key, const char *name)
{
    json_t *entry = find_entry(result, key, "name", name);
    ck_assert_msg(entry != NULL, "no '%s' in %s", name, shown(json_object_get(result, key)));
    return entry;
}

int64_t part(const json_t *result, const char *group, const char *key)
{
    return figure(json_object_get(result, group), key);
}

const char *shown(const json_t *result)
{
    return text("%.3000s", result != NULL ? json_dumps(result, JSON_COMPACT) : "nothing");
}

int64_t host_number(struct host *host, const char *format, ...)
{
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return strtoll(host_ask(host, line), NULL, 10);
}

const char *notes_of(const json_t *result)
{
    const json_t *list = json_object_get(result, "notes");
    return list != NULL ? json_dumps(list, 0) : "";
}

json_t *parse_quoted(const char *json)
{
    char *copy = text("%s", json);
    for (char *quote = strchr(copy, '\''); quote != NULL; quote = strchr(quote, '\'')) {
        *quote = '"';
    }
    return parse(copy);
}
