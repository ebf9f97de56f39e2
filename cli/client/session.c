#include "cli/client/session.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/client/channel.h"
#include "cli/client/core.h"
#include "cli/client/worker.h"
#include "common/text.h"
#include "common/units.h"

enum {
    MAX_ANCESTORS = 256
};

static struct session new_session(void)
{
    return (struct session){.client.endpoint.fd = -1};
}

static bool has_name(const struct process *process, const char *name)
{
    struct buffer command = {0};
    process_append_command(process, &command);
    /* A shell that has inherited the agent has our own arguments on its command line. */
    bool is_our_shell =
        process->pid == process_parent_pid() && strstr(buffer_text(&command), "hpcmd") != NULL;
    bool matches = strstr(buffer_text(&command), name) != NULL && !is_our_shell;
    buffer_free(&command);
    return matches;
}

static bool is_our_ancestor(pid_t pid)
{
    struct process ancestor = {.parent_pid = process_parent_pid()};
    struct error ignored;
    for (int depth = 0; depth < MAX_ANCESTORS && ancestor.parent_pid != pid; depth++) {
        if (ancestor.parent_pid == 0 || !process_find(ancestor.parent_pid, &ancestor, &ignored)) {
            return false;
        }
    }
    return ancestor.parent_pid == pid;
}

/* Another hpcmd, or a shell or sudo on its way to one, has the name only as a target. */
static bool runs_hpcmd_on(const struct process *process, const char *name)
{
    struct buffer command = {0};
    struct buffer words = {0};
    process_append_command(process, &command);
    buffer_printf(&words, "hpcmd %s", name);
    bool found = strstr(buffer_text(&command), buffer_text(&words)) != NULL;
    buffer_free(&command);
    buffer_free(&words);
    return found;
}

bool sessions_name_means(const char *name, const struct process *process)
{
    return process->pid != getpid() && !process->is_kernel_thread && process->state != 'Z' &&
           has_name(process, name) && !is_our_ancestor(process->pid) &&
           !runs_hpcmd_on(process, name);
}

void skipped_add(struct skipped *skipped, pid_t pid)
{
    if (skipped->count < COUNT_OF(skipped->first_pids)) {
        skipped->first_pids[skipped->count] = pid;
    }
    skipped->count++;
}

static bool is_among(const struct process *process, const struct session *sessions, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (sessions[i].process.pid == process->pid &&
            sessions[i].process.start_time == process->start_time) {
            return true;
        }
    }
    return false;
}

/* `name` may be NULL. */
static bool find_listening(const char *name, size_t keep_open, session_list *sessions,
                           struct skipped *skipped, struct error *err)
{
    pid_list pids = {0};
    struct endpoint_cache cache = {0};
    size_t known = sessions->count;
    bool ok = process_list(&pids, err);
    for (size_t i = 0; ok && i < pids.count; i++) {
        struct session session = new_session();
        struct error cause = {0};
        if (pids.items[i] == getpid() || !process_find(pids.items[i], &session.process, &cause) ||
            is_among(&session.process, sessions->items, known) ||
            (name != NULL && !has_name(&session.process, name))) {
            continue;
        }
        enum endpoint_status status =
            session.process.threads < 2
                ? ENDPOINT_ABSENT
                : endpoint_find(&session.process, &cache, &session.client.endpoint, &cause);
        if (status == ENDPOINT_FOUND && sessions->count >= keep_open) {
            channel_close(session.client.endpoint.fd);
            session.client.endpoint.fd = -1;
        } else if (status == ENDPOINT_FOUND && !client_send_hello(&session.client, &cause)) {
            client_close(&session.client);
        }
        /* One whose backlog is full listens all the same, and must not be passed over in silence.
         */
        if (status == ENDPOINT_FOUND || (status == ENDPOINT_FAILED && cause.code == ERROR_BUSY)) {
            ok = ARRAY_PUSH(sessions, session) || error_no_memory(err);
        } else if (name != NULL && sessions_name_means(name, &session.process)) {
            skipped_add(skipped, session.process.pid);
        }
    }
    for (size_t i = 0; i < sessions->count; i++) {
        sessions->items[i].skipped = *skipped;
    }
    ARRAY_FREE(&pids);
    buffer_free(&cache.table);
    return ok;
}

bool sessions_find_listening(session_list *sessions, struct error *err)
{
    return find_listening(NULL, 0, sessions, &(struct skipped){0}, err);
}

bool sessions_add_listening(const char *name, session_list *sessions, struct error *err)
{
    return find_listening(name, 0, sessions, &(struct skipped){0}, err);
}

bool sessions_add(const struct process *process, session_list *sessions, struct error *err)
{
    struct session session = new_session();
    session.process = *process;
    return ARRAY_PUSH(sessions, session) || error_no_memory(err);
}

static bool select_by_name(const char *name, size_t keep_open, session_list *sessions,
                           struct error *err)
{
    struct skipped skipped = {0};
    if (!find_listening(name, keep_open, sessions, &skipped, err)) {
        return false;
    }
    if (sessions->count > 0) {
        return true;
    }
    if (name == NULL) {
        error_set(err, ERROR_UNREACHABLE, "no agent is listening");
    } else {
        error_set(err, ERROR_UNREACHABLE,
                  "no process with a listening agent has '%.200s' in its command line", name);
    }
    if (skipped.count > 0) {
        return error_hint(err,
                          "%zu without one %s, such as %d; give a pid or --attach, or start the "
                          "program with: hpcmd run -- PROGRAM",
                          skipped.count, skipped.count == 1 ? "does" : "do", skipped.first_pids[0]);
    }
    return error_hint(err, "give a pid, or start the program with: hpcmd run -- PROGRAM");
}

bool sessions_add_core(const char *path, session_list *sessions, struct error *err)
{
    struct session session = new_session();
    if (!ARRAY_RESERVE(sessions, sessions->count + 1)) {
        return error_no_memory(err);
    }
    session.core = path;
    session.local = core_open(path, err);
    return session.local != NULL && ARRAY_PUSH(sessions, session);
}

/* A file that happens to be in the working directory must not take a name from its processes. */
static bool select_by_word(const char *word, size_t keep_open, session_list *sessions,
                           struct error *err)
{
    enum core_likeness likeness = core_recognize(word);
    if (likeness == CORE_CERTAIN && strchr(word, '/') != NULL) {
        return sessions_add_core(word, sessions, err);
    }
    if (select_by_name(word, keep_open, sessions, err)) {
        return true;
    }
    if (likeness == CORE_UNLIKE && strstr(word, "core") != NULL && strchr(word, '/') != NULL &&
        access(word, R_OK) != 0) {
        return error_hint(err, "as a core file it cannot be read: %s", strerror(errno));
    }
    return likeness != CORE_UNLIKE && likeness != CORE_PROGRAM && sessions->count == 0 &&
           sessions_add_core(word, sessions, err);
}

static bool select_by_path(const char *path, struct session *session, struct error *err)
{
    session->path = path;
    if (!endpoint_open_path(path, &session->client.endpoint, err)) {
        return false;
    }
    struct error ignored;
    if (!process_find(session->client.endpoint.pid, &session->process, &ignored)) {
        session->process = (struct process){0};
    }
    client_close(&session->client);
    return true;
}

bool sessions_select_open(const char *target, size_t keep_open, session_list *sessions,
                          struct error *err)
{
    struct session session = new_session();
    uint64_t pid = 0;
    if (target[strspn(target, " \t\r\n")] == '\0') {
        return error_set(err, ERROR_USAGE, "the target is empty");
    }
    if (target[strspn(target, "0123456789 \t\r\n")] == '\0') {
        char *digits = text_copy(target);
        bool valid =
            digits != NULL && units_parse_count(text_trim(digits), &pid) && pid <= INT32_MAX;
        memory_free(digits);
        if (!valid) {
            return error_set(err, ERROR_USAGE, "'%.100s' is not one pid", target);
        }
        if (pid == 0) {
            return select_by_name(NULL, keep_open, sessions, err);
        }
        session.may_attach = true;
        if (!process_find((pid_t)pid, &session.process, err)) {
            return false;
        }
    } else if (!endpoint_is_path(target)) {
        return select_by_word(target, keep_open, sessions, err);
    } else if (!select_by_path(target, &session, err)) {
        return false;
    }
    return ARRAY_PUSH(sessions, session) || error_no_memory(err);
}

void sessions_remove(session_list *sessions, size_t index)
{
    struct session *session = &sessions->items[index];
    session_disconnect(session);
    if (session->local != NULL) {
        worker_free_target(session->local);
    }
    memmove(session, session + 1, (--sessions->count - index) * sizeof *session);
}

void sessions_free(session_list *sessions)
{
    while (sessions->count > 0) {
        sessions_remove(sessions, sessions->count - 1);
    }
    ARRAY_FREE(sessions);
}

static bool open_endpoint(struct session *session, struct endpoint_cache *cache, bool *absent,
                          struct error *err)
{
    if (session->local != NULL) {
        session->worker = worker_start(session->local, &session->client.endpoint, err);
        return session->worker != 0;
    }
    if (session->path != NULL) {
        return endpoint_open_path(session->path, &session->client.endpoint, err);
    }
    struct process now;
    if (!process_find(session->process.pid, &now, err) || !process_check_running(&now, err)) {
        return false;
    }
    enum endpoint_status status = endpoint_find(&now, cache, &session->client.endpoint, err);
    /* Check after connecting, so that the peer cannot be a later process with the same pid. */
    if (!process_is_alive(&session->process)) {
        return error_set(err, ERROR_UNREACHABLE, "process %d has ended", now.pid);
    }
    session->process = now;
    *absent = status == ENDPOINT_ABSENT;
    if (*absent) {
        error_set(err, ERROR_UNREACHABLE, "no agent listens in process %d", now.pid);
        error_hint(err, "give its pid without --no-attach, or start it with: hpcmd run -- PROGRAM");
    }
    return status == ENDPOINT_FOUND;
}

bool session_dial(struct session *session, uint64_t deadline_ns, bool *absent, struct error *err)
{
    *absent = false;
    session_disconnect(session);
    session->client.deadline_ns = deadline_ns;
    if (open_endpoint(session, NULL, absent, err) && client_send_hello(&session->client, err)) {
        return true;
    }
    session_disconnect(session);
    return false;
}

bool session_greet(struct session *session, struct endpoint_cache *cache, uint64_t deadline_ns,
                   struct error *err)
{
    bool absent = false;
    session->client.deadline_ns = deadline_ns;
    if (session->client.endpoint.fd >= 0) {
        return process_check_running(&session->process, err);
    }
    return open_endpoint(session, cache, &absent, err) && client_send_hello(&session->client, err);
}

bool session_connect(struct session *session, uint64_t deadline_ns, bool *absent, struct error *err)
{
    *absent = false;
    session->client.deadline_ns = deadline_ns;
    /* An agent hangs up when it leaves or restarts. No command has been sent, so trying again is
     * safe. */
    for (int attempt = 0; session->hello == NULL && attempt < 3; attempt++) {
        if (session->client.endpoint.fd < 0 && !session_dial(session, deadline_ns, absent, err)) {
            return false;
        }
        session->hello = client_receive(&session->client, NULL, err);
        bool hung_up = session->client.hung_up;
        if (session->hello == NULL) {
            session_disconnect(session);
        }
        if (!hung_up) {
            break;
        }
    }
    return session->hello != NULL;
}

void session_disconnect(struct session *session)
{
    client_close(&session->client);
    if (session->worker != 0) {
        worker_stop(session->worker);
        session->worker = 0;
    }
    json_decref(session->hello);
    session->hello = NULL;
}

const json_t *session_find_command(const struct session *session, const char *name)
{
    const json_t *commands = json_object_get(session->hello, "commands");
    for (size_t i = 0; i < json_array_size(commands); i++) {
        if (text_same_name(json_get_text(json_array_get(commands, i), "name"), name)) {
            return json_array_get(commands, i);
        }
    }
    return NULL;
}

pid_t session_pid(const struct session *session)
{
    uint64_t claimed = json_get_figure(session->hello, "pid");
    return session->process.pid != 0 || claimed > INT32_MAX ? session->process.pid : (pid_t)claimed;
}
