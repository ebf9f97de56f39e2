#include "cli/help.h"

#include <ctype.h>
#include <string.h>

#include "cli/core_commands.h"
#include "cli/render/console.h"
#include "cli/render/table.h"
#include "common/text.h"

enum {
    MAX_NAME_BYTES = 64
};

static const char usage[] =
    "Usage: hpcmd [-l [--all]]                     list processes\n"
    "       hpcmd TARGET                           list its commands\n"
    "       hpcmd TARGET COMMAND [FILE] [OPTIONS]  run a command\n"
    "       hpcmd TARGET -f FILE                   run a file of commands\n"
    "       hpcmd run [OPTIONS] -- PROGRAM ...     start a program with the agent\n"
    "       hpcmd analyze FILE [BASE]              read a dump or core, or compare two\n"
    "       hpcmd help [COMMAND], --version\n"
    "\n"
    "TARGET is a pid, part of a command line, unit:NAME, cgroup:PATH, a socket's\n"
    "path, a core file, or 0 for every listening agent.\n";

static void append_options(struct buffer *out, const char *heading,
                           const struct option_spec *option)
{
    if (option != NULL) {
        buffer_printf(out, "\n%s:\n", heading);
    }
    for (; option != NULL && option->name != NULL; option++) {
        buffer_printf(out, "  ");
        option_append_synopsis(out, option);
        if (option->fallback != NULL) {
            buffer_printf(out, " (default: %s)", option->fallback);
        }
        buffer_printf(out, "\n");
        table_wrap(out, 6, option->help);
    }
}

static void append_command(struct buffer *out, const struct command_spec *command)
{
    const char *operands = command_operands(command);
    const char *options = command->options != NULL ? " [OPTIONS]" : "";
    /* What follows "--" is another program's. */
    bool options_first = text_starts_with(operands, " -- ");
    buffer_printf(out, "Usage: hpcmd %s%s%s%s\n\n", command->operands != NULL ? "" : "TARGET ",
                  command->name, options_first ? options : operands,
                  options_first ? operands : options);
    table_wrap(out, 0, command->summary);
    table_wrap(out, 0, command->details != NULL ? command->details : "");
    if (command->impact_note != NULL) {
        buffer_printf(out, "\nImpact: %s\n", command_impact_name(command->impact));
        table_wrap(out, 2, command->impact_note);
    }
    append_options(out, "Options", command->options);
    if (command->jcmd_name != NULL) {
        buffer_printf(out, "\nIn jcmd: %s\n", command->jcmd_name);
    }
    buffer_printf(out, "\nExample:\n  %s\n", command->example);
}

static json_t *describe(const struct command_spec *command)
{
    json_t *object =
        json_pack("{s:s,s:s,s:s,s:s*,s:s*}", "name", command->name, "summary", command->summary,
                  "impact", command_impact_name(command->impact), "impact_note",
                  command->impact_note, "jcmd_name", command->jcmd_name);
    json_t *options = json_put_array(object, "options");
    for (const struct option_spec *option = command->options;
         option != NULL && option->name != NULL; option++) {
        json_array_append_new(options, json_pack("{s:s,s:s,s:s*}", "name", option->name, "help",
                                                 option->help, "default", option->fallback));
    }
    return object;
}

static json_t *list_commands(const struct session *session)
{
    json_t *list = json_array();
    for (const struct command_spec *command = command_table; command->name != NULL; command++) {
        if (session == NULL || session->core == NULL || core_commands_include(command->name)) {
            json_array_append_new(list, describe(command));
        }
    }
    const json_t *offered = session != NULL ? json_object_get(session->hello, "commands") : NULL;
    for (size_t i = 0; i < json_array_size(offered); i++) {
        if (command_find(json_get_text(json_array_get(offered, i), "name")) == NULL) {
            json_array_append(list, json_array_get(offered, i));
        }
    }
    return list;
}

static void append_overview(struct buffer *out, const json_t *commands, bool with_usage)
{
    buffer_printf(out, "%s%sCommands, and their impact on the process:\n", with_usage ? usage : "",
                  with_usage ? "\n" : "");
    struct table table = {.alignment = "lll", .indent = "  "};
    for (size_t i = 0; i < json_array_size(commands); i++) {
        const json_t *command = json_array_get(commands, i);
        table_row(&table, "%s\t%s\t%s", json_get_text(command, "name"),
                  json_get_text(command, "impact"), json_get_text(command, "summary"));
    }
    table_flush(&table, out);
    if (with_usage) {
        append_options(out, "Options of every command", common_options);
    }
    buffer_printf(out, "\nFor one command's options: hpcmd help COMMAND\n");
}

static const struct command_spec *find_topic(const char *topic)
{
    const struct command_spec *command = command_find_program(topic);
    return command != NULL ? command : command_find(topic);
}

bool help_print(const char *topic, const struct session *session, bool as_json, struct error *err)
{
    const struct command_spec *command = topic != NULL ? find_topic(topic) : NULL;
    const json_t *custom =
        topic != NULL && session != NULL ? session_find_command(session, topic) : NULL;
    if (topic != NULL && command == NULL && custom == NULL) {
        return help_unknown_command(topic, session, err);
    }
    struct buffer text = {0};
    json_t *result = NULL;
    if (command != NULL) {
        result = describe(command);
        append_command(&text, command);
    } else if (custom != NULL) {
        result = json_deep_copy(custom);
        buffer_printf(&text, "%s: %s\n", json_get_text(custom, "name"),
                      json_get_text(custom, "summary"));
    } else {
        result = json_pack("{s:o}", "commands", list_commands(session));
        append_overview(&text, json_object_get(result, "commands"), session == NULL);
    }
    json_put_figure(result, "pid",
                    session != NULL ? (uint64_t)session_pid(session) : FIGURE_UNKNOWN);
    bool ok = as_json ? console_json(stdout, result, err) : console_text(stdout, &text, err);
    buffer_free(&text);
    json_decref(result);
    return ok;
}

/* Returns the edit distance, in which a swap of neighbours is one edit. A name that contains what
 * was typed is at most one edit away. */
static size_t distance(const char *typed, const char *name)
{
    size_t rows = strnlen(typed, MAX_NAME_BYTES);
    size_t columns = strnlen(name, MAX_NAME_BYTES);
    size_t edits[MAX_NAME_BYTES + 1][MAX_NAME_BYTES + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = i + j;
                continue;
            }
            size_t differs =
                tolower((unsigned char)typed[i - 1]) != tolower((unsigned char)name[j - 1]);
            edits[i][j] = min_u64(edits[i - 1][j - 1] + differs,
                                  min_u64(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && typed[i - 1] == name[j - 2] && typed[i - 2] == name[j - 1]) {
                edits[i][j] = min_u64(edits[i][j], edits[i - 2][j - 2] + 1);
            }
        }
    }
    return strlen(typed) >= 3 && strcasestr(name, typed) != NULL ? min_u64(edits[rows][columns], 1)
                                                                 : edits[rows][columns];
}

bool help_unknown_command(const char *name, const struct session *session, struct error *err)
{
    static const char *const keys[] = {"name", "jcmd_name"};
    json_t *commands = list_commands(session);
    const char *nearest = NULL;
    size_t min_distance = 2 + strlen(name) / 4;
    for (size_t i = 0; i < json_array_size(commands) * COUNT_OF(keys); i++) {
        const char *candidate =
            json_get_text(json_array_get(commands, i % json_array_size(commands)),
                          keys[i / json_array_size(commands)]);
        if (candidate[0] != '\0' && distance(name, candidate) < min_distance) {
            min_distance = distance(name, candidate);
            nearest = candidate;
        }
    }
    if (nearest != NULL) {
        error_set(err, ERROR_UNKNOWN_COMMAND, "unknown command '%.100s'; did you mean '%s'?", name,
                  nearest);
    } else {
        error_set(err, ERROR_UNKNOWN_COMMAND, "unknown command '%.100s'", name);
    }
    json_decref(commands);
    return error_hint(err, "hpcmd help lists the commands");
}
