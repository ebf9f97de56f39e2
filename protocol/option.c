#include "protocol/option.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/array.h"
#include "common/text.h"

static const struct {
    const char *placeholder;
    const char *expected;
    bool (*parse)(const char *text, uint64_t *value);
} types[] = {
    [OPTION_BOOL] = {NULL, "true or false", NULL},
    [OPTION_COUNT] = {"N", "a whole number", units_parse_count},
    [OPTION_BYTES] = {"SIZE", "a size such as 512k, 4M or 1GiB", units_parse_bytes},
    [OPTION_TIME] = {"TIME", "a time such as 250ms, 10s or 5m", units_parse_time},
    [OPTION_TEXT] = {"TEXT", "text in UTF-8", NULL},
    [OPTION_LEVEL] = {"SIZE|PERCENT", "a size such as 2G, or a share from 1% to 99%",
                      units_parse_bytes},
};

const struct option_spec *option_find(const struct option_spec *options, const char *name)
{
    for (; options != NULL && options->name != NULL; options++) {
        if (text_same_name(options->name, name)) {
            return options;
        }
    }
    return NULL;
}

const char *option_bare_value(const struct option_spec *option)
{
    return option->type == OPTION_BOOL ? "true" : option->bare;
}

void option_append_synopsis(struct buffer *out, const struct option_spec *option)
{
    buffer_printf(out, "--");
    for (const char *letter = option->name; *letter != '\0'; letter++) {
        buffer_append(out, *letter == '_' ? "-" : letter, 1);
    }
    const char *placeholder =
        option->placeholder != NULL ? option->placeholder : types[option->type].placeholder;
    if (placeholder != NULL) {
        buffer_printf(out, option->bare != NULL ? "[=%s]" : " %s", placeholder);
    }
}

bool option_unknown(const struct option_spec *options, const char *owner, const char *name,
                    struct error *err)
{
    struct buffer known = {0};
    for (; options != NULL && options->name != NULL; options++) {
        buffer_printf(&known, known.size > 0 ? ", %s" : "its options are %s", options->name);
    }
    error_set(err, ERROR_USAGE, "%s has no option '%.100s'", owner, name);
    error_hint(err, "%s", known.size > 0 ? known.data : "it takes no options");
    buffer_free(&known);
    return false;
}

static bool store(const struct option_spec *option, json_t *value, json_t *values,
                  struct error *err)
{
    return json_object_set_new(values, option->name, value) == 0 || error_no_memory(err);
}

static bool refuse(const struct option_spec *option, const char *text, struct error *err)
{
    return error_set(err, ERROR_USAGE, "option '%s' takes %s, not '%.100s'", option->name,
                     types[option->type].expected, text);
}

static bool parse_flag(const struct option_spec *option, const char *text, json_t *values,
                       struct error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (text_same_name(text, words[i])) {
            return store(option, json_boolean(i % 2 == 1), values, err);
        }
    }
    return refuse(option, text, err);
}

static bool parse_text(const struct option_spec *option, const char *text, json_t *values,
                       struct error *err)
{
    if (option->max > 0 && strlen(text) > option->max) {
        return error_set(err, ERROR_USAGE, "option '%s' takes at most %" PRIu64 " bytes",
                         option->name, option->max);
    }
    if (option->choices == NULL) {
        /* A path need not be UTF-8. */
        return store(option, json_string_nocheck(text), values, err);
    }
    struct buffer known = {0};
    for (const char *const *choice = option->choices; *choice != NULL; choice++) {
        if (text_same_name(text, *choice)) {
            buffer_free(&known);
            return store(option, json_string(*choice), values, err);
        }
        buffer_printf(&known, known.size > 0 ? " or %s" : "%s", *choice);
    }
    error_set(err, ERROR_USAGE, "option '%s' takes %s, not '%.100s'", option->name,
              buffer_text(&known), text);
    buffer_free(&known);
    return false;
}

static struct label label_of(const struct option_spec *option, uint64_t value)
{
    if (option->type == OPTION_TIME) {
        return units_time((double)value);
    }
    return option->type == OPTION_BYTES ? units_bytes(value) : units_count(value);
}

static bool store_number(const struct option_spec *option, uint64_t value, json_t *values,
                         struct error *err)
{
    if (value < option->min && !(value == 0 && option->may_be_off)) {
        return error_set(err, ERROR_USAGE, "option '%s' must be at least %s", option->name,
                         label_of(option, option->min).text);
    }
    if (option->max > 0 && value > option->max) {
        return error_set(err, ERROR_USAGE, "option '%s' must be at most %s", option->name,
                         label_of(option, option->max).text);
    }
    return store(option, json_integer((json_int_t)value), values, err);
}

static bool parse_share(const struct option_spec *option, const char *text, json_t *values,
                        struct error *err)
{
    size_t digits = strspn(text, "0123456789");
    return digits >= 1 && digits <= 2 && text[0] != '0' && strcmp(text + digits, "%") == 0
               ? store(option, json_string(text), values, err)
               : refuse(option, text, err);
}

bool option_parse(const struct option_spec *option, const char *text, json_t *values,
                  struct error *err)
{
    text = text != NULL ? text : option_bare_value(option);
    if (text == NULL) {
        return error_set(err, ERROR_USAGE, "option '%s' needs a value: %s", option->name,
                         types[option->type].expected);
    }
    if (option->type == OPTION_BOOL) {
        return parse_flag(option, text, values, err);
    }
    if (option->type == OPTION_TEXT) {
        return parse_text(option, text, values, err);
    }
    if (option->may_be_off && text_same_name(text, "off")) {
        return store(option, json_string("off"), values, err);
    }
    if (option->type == OPTION_LEVEL && text_ends_with(text, "%")) {
        return parse_share(option, text, values, err);
    }
    uint64_t value = 0;
    return types[option->type].parse(text, &value) ? store_number(option, value, values, err)
                                                   : refuse(option, text, err);
}

static bool check_value(const struct option_spec *option, json_t *value, json_t *values,
                        struct error *err)
{
    if (json_is_string(value)) {
        return option_parse(option, json_string_value(value), values, err);
    }
    if (option->type == OPTION_BOOL && json_is_boolean(value)) {
        return store(option, json_incref(value), values, err);
    }
    if (types[option->type].parse != NULL && json_is_integer(value) &&
        json_integer_value(value) >= 0) {
        return store_number(option, (uint64_t)json_integer_value(value), values, err);
    }
    return error_set(err, ERROR_USAGE, "option '%s' takes %s", option->name,
                     types[option->type].expected);
}

bool options_check(const struct option_spec *options, const char *owner, const json_t *given,
                   json_t *values, struct error *err)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)given, name, value) {
        const struct option_spec *option = option_find(options, name);
        if (option == NULL) {
            return option_unknown(options, owner, name, err);
        }
        if (option->local) {
            return error_set(err, ERROR_USAGE,
                             "option '%s' belongs to the hpcmd program, not to the agent",
                             option->name);
        }
        if (!check_value(option, value, values, err)) {
            return false;
        }
    }
    return true;
}

void options_add_defaults(const struct option_spec *options, json_t *values)
{
    for (; options != NULL && options->name != NULL; options++) {
        struct error ignored;
        if (options->fallback != NULL && json_object_get(values, options->name) == NULL) {
            option_parse(options, options->fallback, values, &ignored);
        }
    }
}
