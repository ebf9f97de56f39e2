#include "cli/service/service.h"

#include <string.h>
#include <strings.h>

#include "cli/diagnose/advice.h"
#include "cli/service/members.h"
#include "common/os/system.h"
#include "common/text.h"

#define SPACE " \t\r\n"

enum {
    MIN_AGE_MS = 1000
};

struct candidate {
    uint64_t pid;
    struct process process;
    bool is_chosen;
    bool has_session;
};

typedef ARRAY(struct candidate) candidate_list;

static bool list_candidates(candidate_list *all, struct error *err)
{
    pid_list pids = {0};
    bool ok = process_list(&pids, err);
    for (size_t i = 0; ok && i < pids.count; i++) {
        struct candidate candidate = {.pid = (uint64_t)pids.items[i]};
        struct error ignored;
        if (process_find(pids.items[i], &candidate.process, &ignored)) {
            ok = ARRAY_PUSH(all, candidate) || error_no_memory(err);
        }
    }
    ARRAY_SORT(all, array_compare_keys);
    ARRAY_FREE(&pids);
    return ok;
}

static struct candidate *find(const candidate_list *all, pid_t pid)
{
    size_t rank = all->items != NULL ? ARRAY_RANK(all, (uint64_t)pid) : 0;
    return rank > 0 && all->items[rank - 1].process.pid == pid ? &all->items[rank - 1] : NULL;
}

/* A process stays a member when its parent ends. */
static void choose_known(const session_list *sessions, const candidate_list *all)
{
    for (size_t i = 0; i < sessions->count; i++) {
        struct candidate *known = find(all, sessions->items[i].process.pid);
        if (known != NULL && known->process.start_time == sessions->items[i].process.start_time) {
            known->is_chosen = known->has_session = true;
        }
    }
}

static bool is_named(const struct process *process, const char *name)
{
    return sessions_name_means(name, process) && !members_reads_our_output(process);
}

static bool choose_by_target(struct service *service, const candidate_list *all, struct error *err)
{
    for (size_t i = 0; service->kind == SERVICE_NAME && i < all->count; i++) {
        all->items[i].is_chosen |= is_named(&all->items[i].process, service->name);
    }
    pid_list pids = {0};
    bool ok = true;
    if (service->kind == SERVICE_UNIT) {
        ok = members_of_unit(service->name, &service->home, &pids, err);
    } else if (service->kind == SERVICE_CGROUP) {
        ok = members_of_cgroup(service->name, &pids, err);
    }
    for (size_t i = 0; ok && i < pids.count; i++) {
        if (find(all, pids.items[i]) != NULL) {
            find(all, pids.items[i])->is_chosen = true;
        }
    }
    ARRAY_FREE(&pids);
    return ok;
}

/* Pids wrap around, so a child may come before its parent. */
static void choose_descendants(const candidate_list *all)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (struct candidate *child = all->items; child < all->items + all->count; child++) {
            const struct candidate *parent = find(all, child->process.parent_pid);
            if (!child->is_chosen && parent != NULL && parent->is_chosen &&
                parent->process.start_time <= child->process.start_time) {
                child->is_chosen = has_grown = true;
            }
        }
    }
}

static bool add_chosen(struct service *service, const candidate_list *all, session_list *sessions,
                       struct error *err)
{
    service->snapshots = 0;
    struct skipped skipped = {0};
    for (const struct candidate *each = all->items; each < all->items + all->count; each++) {
        if (!each->is_chosen && service->kind == SERVICE_LISTENING &&
            is_named(&each->process, service->name)) {
            skipped_add(&skipped, each->process.pid);
        }
        enum member_kind kind =
            each->is_chosen && !each->has_session ? members_classify(&each->process) : MEMBER_NONE;
        service->snapshots += kind == MEMBER_SNAPSHOT ? 1 : 0;
        if (kind == MEMBER_PROGRAM && !sessions_add(&each->process, sessions, err)) {
            return false;
        }
    }
    for (size_t i = 0; i < sessions->count; i++) {
        sessions->items[i].may_attach = true;
        sessions->items[i].skipped = skipped;
    }
    return true;
}

static bool add_members(struct service *service, session_list *sessions, struct error *err)
{
    candidate_list all = {0};
    bool ok = list_candidates(&all, err) && choose_by_target(service, &all, err);
    if (ok) {
        choose_known(sessions, &all);
        if (service->with_tree) {
            choose_descendants(&all);
        }
        ok = add_chosen(service, &all, sessions, err);
    }
    ARRAY_FREE(&all);
    return ok;
}

bool service_add_new(struct service *service, session_list *sessions, struct error *err)
{
    if (service->kind == SERVICE_LISTENING &&
        !sessions_add_listening(service->name, sessions, err)) {
        return false;
    }
    /* A unit that has stopped has no new processes. */
    return !service->is_whole || add_members(service, sessions, err) ||
           err->code == ERROR_UNREACHABLE || err->code == ERROR_USAGE;
}

static const char *after_prefix(const char *target, const char *prefix)
{
    target += strspn(target, SPACE);
    return strncasecmp(target, prefix, strlen(prefix)) == 0 ? target + strlen(prefix) : NULL;
}

static bool read_target(struct service *service, bool attaches, struct error *err)
{
    const char *target = service->target;
    const char *unit = after_prefix(target, "unit:");
    const char *group = unit != NULL ? unit : after_prefix(target, "cgroup:");
    if (group != NULL) {
        service->kind = unit != NULL ? SERVICE_UNIT : SERVICE_CGROUP;
        service->name = text_copy(group + strspn(group, SPACE));
        return (service->name != NULL && text_trim(service->name) != NULL) || error_no_memory(err);
    }
    if (target[strspn(target, "0" SPACE)] == '\0' && strchr(target, '0') != NULL) {
        service->kind = SERVICE_LISTENING;
        if (!attaches && !service->with_tree) {
            return true;
        }
        error_set(err, ERROR_USAGE,
                  "the target 0 selects every listening agent, so it cannot stand for a service");
        return error_hint(err, "give --tree or --attach a pid or a name");
    }
    if (target[strspn(target, "0123456789" SPACE)] == '\0' || endpoint_is_path(target)) {
        return true;
    }
    service->kind = attaches ? SERVICE_NAME : SERVICE_LISTENING;
    service->name = text_copy(target);
    return service->name != NULL || error_no_memory(err);
}

static bool select_roots(struct service *service, size_t keep_open, session_list *sessions,
                         struct error *err)
{
    if (!sessions_select_open(service->target, keep_open, sessions, err)) {
        return false;
    }
    const struct session *first = &sessions->items[0];
    service->kind = first->core != NULL ? SERVICE_FIXED : service->kind;
    if (service->with_tree && (first->core != NULL || first->process.pid == 0)) {
        error_set(err, ERROR_USAGE, "--tree needs a running process whose pid we can see");
        return error_hint(err, "leave --tree out");
    }
    return true;
}

/* A root that has ended stays, so that the command says what is wrong with it. */
static void drop_our_own(session_list *sessions)
{
    for (size_t i = sessions->count; i-- > 0;) {
        const struct process *process = &sessions->items[i].process;
        if (members_classify(process) != MEMBER_PROGRAM && process_is_alive(process)) {
            sessions_remove(sessions, i);
        }
    }
}

/* A new process may be about to drop its rights or install a filter, which an attached agent would
 * be in the way of. One that ends so soon is left out, as if it had ended before. */
static void let_young_settle(session_list *sessions)
{
    uint64_t youngest_age_ms = MIN_AGE_MS;
    for (size_t i = 0; i < sessions->count; i++) {
        youngest_age_ms = min_u64(youngest_age_ms, members_age_ms(&sessions->items[i].process));
    }
    uint64_t wait_ms = MIN_AGE_MS - youngest_age_ms;
    system_sleep_ms((unsigned)wait_ms);
    for (size_t i = sessions->count; wait_ms > 0 && i-- > 1;) {
        const struct process *process = &sessions->items[i].process;
        if (members_age_ms(process) < MIN_AGE_MS + wait_ms && !process_is_alive(process)) {
            sessions_remove(sessions, i);
        }
    }
}

bool service_select(struct service *service, const char *target, const json_t *common,
                    size_t keep_open, session_list *sessions, struct error *err)
{
    *service = (struct service){.target = target, .with_tree = json_get_flag(common, "tree")};
    bool attaches = json_get_flag(common, "attach");
    if (attaches && json_get_flag(common, "no_attach")) {
        return error_set(err, ERROR_USAGE, "--attach and --no-attach contradict each other");
    }
    if (!read_target(service, attaches, err)) {
        return false;
    }
    bool has_roots = service->kind == SERVICE_FIXED || service->kind == SERVICE_LISTENING;
    service->is_whole = service->with_tree || !has_roots;
    if (!service->is_whole) {
        return select_roots(service, keep_open, sessions, err);
    }
    if (!members_check_platform(err)) {
        return false;
    }
    if (has_roots && !select_roots(service, 0, sessions, err)) {
        return false;
    }
    if (service->kind == SERVICE_NAME && !sessions_add_listening(target, sessions, err)) {
        return false;
    }
    if (!add_members(service, sessions, err)) {
        return false;
    }
    drop_our_own(sessions);
    if (!json_get_flag(common, "no_attach") && !json_get_flag(common, "outside")) {
        let_young_settle(sessions);
    }
    if (sessions->count == 0 && service->kind == SERVICE_NAME) {
        return error_set(err, ERROR_UNREACHABLE, "no process has '%.200s' in its command line",
                         target);
    }
    return sessions->count > 0 ||
           error_set(err, ERROR_UNREACHABLE,
                     "%.200s has no process with memory of its own, other than hpcmd's", target);
}

void service_append_command(const struct service *service, const char *command, struct buffer *out)
{
    advice_append_word(out, "hpcmd ", service->target);
    buffer_printf(out, " %s%s%s", command, service->with_tree ? " --tree" : "",
                  service->kind == SERVICE_NAME ? " --attach" : "");
}

void service_free(struct service *service)
{
    memory_free(service->name);
    buffer_free(&service->home);
    service->name = NULL;
}
