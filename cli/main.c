#include <string.h>

#include "cli/analyze.h"
#include "cli/client/core.h"
#include "cli/core_commands.h"
#include "cli/execute.h"
#include "cli/files/streams.h"
#include "cli/help.h"
#include "cli/list.h"
#include "cli/memory/guard.h"
#include "cli/render/console.h"
#include "cli/render/skipped.h"
#include "cli/run.h"
#include "cli/symbols/places.h"
#include "common/text.h"
#include "common/version.h"

struct run {
    word_list words;
    json_t *common;
    bool as_json;
    struct error err; /* its message is empty unless it is still to be printed */
};

static bool word_is(const struct run *run, size_t at, const char *text)
{
    return at < run->words.count && strcmp(run->words.items[at], text) == 0;
}

static const char *word_at(const struct run *run, size_t at)
{
    return at < run->words.count ? run->words.items[at] : NULL;
}

static bool asks_for_help(const struct run *run, size_t at)
{
    return word_is(run, at, "help") || word_is(run, at, "--help") || word_is(run, at, "-h");
}

static enum exit_status conclude(struct run *run, bool ok)
{
    if (ok) {
        run->err.message[0] = '\0';
    }
    return ok ? EXIT_DONE : execute_status_of(&run->err);
}

static bool print_version(struct run *run)
{
    struct buffer text = {0};
    json_t *result = json_pack("{s:s,s:i}", "version", HPCMD_VERSION, "protocol", WIRE_VERSION);
    buffer_printf(&text, "hpcmd " HPCMD_VERSION "\n");
    bool ok = run->as_json ? console_json(stdout, result, &run->err)
                           : console_text(stdout, &text, &run->err);
    buffer_free(&text);
    json_decref(result);
    return ok;
}

static bool list(struct run *run)
{
    bool all = false;
    for (size_t i = 0; i < run->words.count; i++) {
        all = all || word_is(run, i, "--all");
        if (!word_is(run, i, "--all") && !word_is(run, i, "-l") && !word_is(run, i, "--list")) {
            error_set(&run->err, ERROR_USAGE, "expected a target, not '%.100s'", word_at(run, i));
            return error_hint(&run->err, "see: hpcmd help");
        }
    }
    return (all ? list_candidates : list_listening)(run->as_json, &run->err);
}

/* Asking what there is to run is no reason to attach. */
static bool help_for_target(struct run *run, const char *topic)
{
    struct service service;
    session_list sessions = {0};
    bool ok = service_select(&service, word_at(run, 0), run->common, 0, &sessions, &run->err);
    service_free(&service);
    if (!ok && command_find(word_at(run, 0)) != NULL) {
        error_set(&run->err, ERROR_USAGE, "a command needs a target before it");
        error_hint(&run->err, "for example: %s", command_find(word_at(run, 0))->example);
    }
    for (size_t i = 0; ok && i < sessions.count; i++) {
        bool absent = false;
        ok = session_connect(&sessions.items[i], execute_deadline(run->common), &absent,
                             &run->err) ||
             (absent && !json_get_flag(run->common, "no_attach"));
        if (!ok && run->err.code != ERROR_PERMISSION) {
            run->err.code = ERROR_UNREACHABLE;
        }
        if (ok && sessions.count > 1 && !run->as_json) {
            printf("%s%d:\n", i > 0 ? "\n" : "", session_pid(&sessions.items[i]));
        }
        ok = ok && help_print(topic, &sessions.items[i], run->as_json, &run->err);
    }
    sessions_free(&sessions);
    return ok;
}

static bool read_script(struct run *run, struct script *script)
{
    if (!word_is(run, 1, "-f")) {
        word_list rest = {run->words.items + 1, run->words.count - 1, 0};
        return script_from_words(script, &rest, run->common, &run->err);
    }
    return run->words.count == 3
               ? script_from_file(script, word_at(run, 2), run->common, &run->err)
               : error_set(&run->err, ERROR_USAGE, "-f takes one file of commands");
}

static void warn_of_ignored_core(const char *target, const session_list *sessions)
{
    if (sessions->items[0].core == NULL && core_recognize(target) == CORE_CERTAIN) {
        console_notice("'%s' is taken for a running process; for the core file, write ./%s", target,
                       target);
    }
}

static enum exit_status run_commands(struct run *run)
{
    struct script script = {0};
    struct service service = {0};
    session_list sessions = {0};
    bool ok = read_script(run, &script);
    enum exit_status renewal = EXIT_DONE;
    if (ok && !service_select(&service, word_at(run, 0), run->common,
                              execute_connections_wanted(&script), &sessions, &run->err)) {
        ok = false;
        renewal = run->err.code == ERROR_UNREACHABLE ? execute_on_nothing(&script) : EXIT_DONE;
        if (script.steps.count > 0 && script.steps.items[0].spec == NULL) {
            help_unknown_command(script.steps.items[0].name, NULL, &run->err);
        }
    }
    if (!ok && command_find(word_at(run, 0)) != NULL) {
        error_set(&run->err, ERROR_USAGE, "the target comes before the command");
        error_hint(&run->err, "for example: %s", command_find(word_at(run, 0))->example);
    }
    for (size_t i = 0; ok && sessions.items[0].core != NULL && i < script.steps.count; i++) {
        ok = core_commands_check(&script.steps.items[i], &run->err);
    }
    if (ok) {
        warn_of_ignored_core(word_at(run, 0), &sessions);
        skipped_tell(&sessions);
    }
    enum exit_status status = renewal != EXIT_DONE ? renewal : conclude(run, ok);
    status = ok ? execute_script(&script, &service, &sessions) : status;
    service_free(&service);
    sessions_free(&sessions);
    script_free(&script);
    return status;
}

static enum exit_status analyze(struct run *run)
{
    size_t last = run->words.count - 1;
    if (word_is(run, last, "--help") || word_is(run, last, "-h")) {
        return conclude(run, help_print("analyze", NULL, run->as_json, &run->err));
    }
    int for_leaks = 0;
    enum exit_status status =
        conclude(run, analyze_run(run->words.items + 1, last, run->common, &for_leaks, &run->err));
    return status == EXIT_DONE ? (enum exit_status)for_leaks : status;
}

static enum exit_status dispatch(struct run *run)
{
    size_t count = run->words.count;
    if (asks_for_help(run, 0)) {
        return conclude(run, help_print(word_at(run, 1), NULL, run->as_json, &run->err));
    }
    if (word_is(run, 0, "--version") || word_is(run, 0, "-V")) {
        return conclude(run, print_version(run));
    }
    if (word_is(run, 0, "analyze")) {
        return analyze(run);
    }
    if (count == 0 || word_at(run, 0)[0] == '-') {
        return conclude(run, list(run));
    }
    if (count == 1 || asks_for_help(run, 1)) {
        return conclude(run, help_for_target(run, word_at(run, 2)));
    }
    if (word_is(run, count - 1, "--help") || word_is(run, count - 1, "-h")) {
        return conclude(run, help_print(word_at(run, 1), NULL, run->as_json, &run->err));
    }
    return run_commands(run);
}

int main(int count, char **arguments)
{
    arguments = streams_arguments(&count, arguments);
    if (arguments == NULL) {
        console_notice("out of memory");
        return EXIT_COMMAND_FAILED;
    }
    struct run run = {.words = {arguments + 1, count > 0 ? (size_t)count - 1 : 0, 0}};
    enum exit_status status = EXIT_DONE;
    /* `run` comes first, so that the program inherits our signals and descriptors as they came. */
    if (word_is(&run, 0, "run")) {
        status = conclude(&run, asks_for_help(&run, 1) ? help_print("run", NULL, false, &run.err)
                                                       : run_program(arguments + 2, &run.err));
    } else {
        streams_prepare();
        memory_start_guard();
        run.common = json_object();
        bool ok = arguments_take_common(&run.words, 1, run.common, &run.err);
        run.as_json = json_get_flag(run.common, "json");
        places_set(json_string_value(json_object_get(run.common, "exe")),
                   json_string_value(json_object_get(run.common, "sysroot")));
        status = ok ? dispatch(&run) : conclude(&run, false);
    }
    if (run.err.message[0] != '\0') {
        console_error(run.as_json ? stdout : NULL, 0, &run.err);
    }
    json_decref(run.common);
    return (int)status;
}
