#include "cli/arguments.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"

/* "--name=value", "-name" or, as in jcmd, "name=value". */
struct word {
    char name[64];
    const char *value; /* NULL if none is attached */
    bool has_dash;
};

static struct word split(const char *text)
{
    struct word word = {.has_dash = text[0] == '-' && text[1] != '\0'};
    text += word.has_dash ? min_u64(strspn(text, "-"), 2) : 0;
    size_t length = strcspn(text, "=");
    snprintf(word.name, sizeof word.name, "%.*s", (int)length, text);
    word.value = text[length] == '=' ? text + length + 1 : NULL;
    return word;
}

/* Moves `*at` past a value that is a word of its own. */
static bool take(const struct option_spec *option, struct word word, char *const *words,
                 size_t count, size_t *at, json_t *values, struct error *err)
{
    bool has_next = *at + 1 < count && !text_starts_with(words[*at + 1], "--");
    if (word.value == NULL && has_next &&
        (option_bare_value(option) == NULL ||
         (option->type != OPTION_BOOL && strchr("0123456789", words[*at + 1][0]) != NULL))) {
        word.value = words[++*at];
    }
    return option_parse(option, word.value, values, err);
}

/* After the name of an application's command, a common option that `yields` is left to it. */
static const struct option_spec *find_common(struct word word, const char *command)
{
    const struct option_spec *option =
        word.has_dash || word.value != NULL ? option_find(common_options, word.name) : NULL;
    bool is_custom = command != NULL && command[0] != '-' && command_find(command) == NULL;
    return option != NULL && option->yields && is_custom ? NULL : option;
}

bool arguments_take_common(word_list *words, size_t command_at, json_t *common, struct error *err)
{
    size_t kept = 0;
    bool ended = false;
    bool ok = true;
    struct error later;
    /* It goes on after a mistake, so that a later --json still shapes the error. */
    for (size_t i = 0; i < words->count; i++) {
        struct word word = split(words->items[i]);
        ended = ended || strcmp(words->items[i], "--") == 0;
        bool has_command =
            kept > command_at && (command_at == 0 || strcmp(words->items[0], "analyze") != 0);
        const char *command = has_command ? words->items[command_at] : NULL;
        const struct option_spec *option = ended ? NULL : find_common(word, command);
        if (option == NULL) {
            words->items[kept++] = words->items[i];
        } else {
            ok =
                take(option, word, words->items, words->count, &i, common, ok ? err : &later) && ok;
        }
    }
    words->count = kept;
    return ok;
}

bool arguments_parse(char *const *words, size_t count, const struct option_spec *options,
                     const char *owner, json_t *values, const char **operands, size_t capacity,
                     struct error *err)
{
    size_t found = 0;
    bool ended = false;
    for (size_t i = 0; i < count; i++) {
        struct word word = split(words[i]);
        if (!ended && strcmp(words[i], "--") == 0) {
            ended = true;
            continue;
        }
        /* A word with a dot or a slash before its "=" is a file's name. */
        bool is_option = !ended && (word.has_dash || capacity == 0 ||
                                    (word.value != NULL && strpbrk(word.name, "./") == NULL));
        bool names_file = is_option && capacity > 0 && word.value != NULL &&
                          text_same_name(word.name, "filename");
        const struct option_spec *option = is_option ? option_find(options, word.name) : NULL;
        if (option != NULL) {
            if (!take(option, word, words, count, &i, values, err)) {
                return false;
            }
        } else if (is_option && !names_file) {
            return option_unknown(options, owner, word.name, err);
        } else if (found == capacity) {
            error_set(err, ERROR_USAGE, "%s does not expect '%.200s'", owner, words[i]);
            return error_hint(err, "put a name with spaces in quotes; see: hpcmd help %s", owner);
        } else {
            operands[found++] = names_file ? word.value : words[i];
        }
    }
    return true;
}

/* Nothing declares an application's options, so they travel as text. */
static bool read_custom_options(const word_list *words, json_t *values, struct error *err)
{
    for (size_t i = 1; i < words->count; i++) {
        struct word word = split(words->items[i]);
        if (word.value == NULL && word.has_dash && i + 1 < words->count &&
            !split(words->items[i + 1]).has_dash && split(words->items[i + 1]).value == NULL) {
            word.value = words->items[++i];
        }
        if (json_object_set_new(values, word.name,
                                word.value != NULL ? json_string(word.value) : json_true()) != 0) {
            return error_set(err, ERROR_USAGE, "the option '%s' is not UTF-8", word.name);
        }
    }
    return true;
}

static void translate_jcmd_words(const struct command_spec *spec, word_list *words)
{
    size_t kept = 1;
    for (size_t i = 1; i < words->count; i++) {
        const char *const *pair = spec->jcmd_words;
        while (pair != NULL && pair[0] != NULL && !text_same_name(pair[0], words->items[i])) {
            pair += 2;
        }
        if (pair == NULL || pair[0] == NULL) {
            words->items[kept++] = words->items[i];
        } else if (pair[1][0] != '\0') {
            words->items[kept++] = (char *)pair[1];
        }
    }
    words->count = kept;
}

static bool differs(const json_t *one, const json_t *other, const char *key)
{
    return strcmp(json_get_text(one, key), json_get_text(other, key)) != 0;
}

bool arguments_read_invocation(word_list *words, const json_t *common,
                               struct invocation *invocation, struct error *err)
{
    *invocation = (struct invocation){.given = json_object(), .common = json_deep_copy(common)};
    if (!arguments_take_common(words, 0, invocation->common, err)) {
        return false;
    }
    if (differs(common, invocation->common, "exe") ||
        differs(common, invocation->common, "sysroot")) {
        return error_set(err, ERROR_USAGE, "--exe and --sysroot belong on the command line");
    }
    if (json_get_flag(common, "tree") != json_get_flag(invocation->common, "tree") ||
        json_get_flag(common, "attach") != json_get_flag(invocation->common, "attach")) {
        return error_set(err, ERROR_USAGE, "--tree and --attach belong on the command line");
    }
    if (words->count == 0) {
        return error_set(err, ERROR_USAGE, "there are options but no command");
    }
    const struct command_spec *spec = command_find(words->items[0]);
    invocation->spec = spec;
    invocation->name = spec != NULL ? spec->name : words->items[0];
    if (spec == NULL && words->items[0][0] == '-') {
        error_set(err, ERROR_USAGE, "expected a command, not '%.100s'", words->items[0]);
        return error_hint(err, "a command's options follow its name; see: hpcmd help");
    }
    if (spec == NULL) {
        return read_custom_options(words, invocation->given, err);
    }
    translate_jcmd_words(spec, words);
    if (!arguments_parse(words->items + 1, words->count - 1, spec->options, spec->name,
                         invocation->given, &invocation->file, spec->file != FILE_NONE ? 1 : 0,
                         err)) {
        return false;
    }
    if (spec->file == FILE_REQUIRED && invocation->file == NULL) {
        error_set(err, ERROR_USAGE, "%s needs a FILE to write", spec->name);
        return error_hint(err, "for example: %s", spec->example);
    }
    return true;
}

void arguments_free(struct invocation *invocation)
{
    json_decref(invocation->given);
    json_decref(invocation->common);
}
