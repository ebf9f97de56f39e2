#include "cli/fleet/round.h"

#include "cli/fleet/fleet.h"
#include "common/os/system.h"

enum {
    RETRY_MS = 20,
    MAX_HANG_UPS = 3,
    /* An agent without `sample` does not limit its own cost, so it rests this many times as long
     * as it worked. */
    REST_FACTOR = 100
};

struct round {
    member_list *members;
    struct round_plan plan;
    struct endpoint_cache cache;
    uint64_t deadline_ns;
    size_t capacity;
    size_t next; /* the queue is a ring, so one that is put back comes last */
    /* Those whose reply is awaited. */
    struct member **awaited;
    const struct endpoint **endpoints;
    bool *ready;
};

bool members_create(member_list *members, session_list *sessions, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < sessions->count; i++) {
        ok = ARRAY_PUSH(members, (struct member){.session = &sessions->items[i]});
    }
    return ok || error_no_memory(err);
}

void members_free(member_list *members)
{
    for (size_t i = 0; i < members->count; i++) {
        json_decref(members->items[i].figures);
    }
    ARRAY_FREE(members);
}

void member_put_identity(const struct member *member, json_t *object)
{
    struct buffer name = {0};
    fleet_append_name(&member->session->process, &name);
    json_put_figure(object, "pid", (uint64_t)session_pid(member->session));
    if (name.size > 0) {
        json_put_text(object, "program", buffer_text(&name));
    }
    buffer_free(&name);
}

static void copy(json_t *to, const char *key, const json_t *from, const char *old_key)
{
    if (json_object_get(from, old_key) != NULL) {
        json_object_set(to, key, json_object_get(from, old_key));
    }
}

static json_t *sample_from_stats(const json_t *stats)
{
    static const char *const same[] = {
        "rss_bytes",        "pss_bytes",         "swap_bytes",      "threads",
        "limit_bytes",      "heap_in_use_bytes", "heap_free_bytes", "heap_reclaimable_bytes",
        "heap_pinned_bytes"};
    json_t *sample = json_object();
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        copy(sample, same[i], stats, same[i]);
    }
    const json_t *resident = json_object_get(stats, "heap_resident");
    copy(sample, "heap_reclaimable_bytes", resident, "reclaimable_bytes");
    copy(sample, "heap_pinned_bytes", resident, "pinned_bytes");
    copy(sample, "allocator", json_object_get(stats, "allocator"), "name");
    if (json_object_get(stats, "heap_in_use_bytes") == NULL) {
        copy(sample, "notes", stats, "notes");
    }
    return sample;
}

/* With an older agent, the application may have a command of that name. Its entry has a summary. */
static bool has_sample(const struct member *member)
{
    const json_t *entry = session_find_command(member->session, "sample");
    return entry != NULL && json_object_get(entry, "summary") == NULL;
}

static void fail(struct member *member)
{
    /* An agent hangs up when it restarts, or on a connection that has been idle. */
    bool again = (member->session->client.hung_up && ++member->hang_ups < MAX_HANG_UPS) ||
                 member->err.code == ERROR_BUSY;
    member->retry_ns = member->err.code == ERROR_BUSY ? clock_after_ms(RETRY_MS) : 0;
    member->stage = again ? MEMBER_QUEUED : MEMBER_DONE;
    session_disconnect(member->session);
}

static void ask(const struct round *round, struct member *member)
{
    struct client *client = &member->session->client;
    const char *method = "sample";
    json_t *params = NULL;
    member->sent_ns = clock_now_ns();
    if (!has_sample(member)) {
        method = member->sent_ns < member->rest_until_ns ? "hello" : "native_stats";
    } else if (round->plan.with_resident) {
        params = json_pack("{s:b,s:b}", "resident", true, "no_limit", member->skips_limit);
    } else if (member->session->is_outside) {
        /* An agent limits how often it reads PSS, but a worker forgets each request. */
        params = json_pack("{s:b}", "no_pss", true);
    }
    client->deadline_ns = round->deadline_ns;
    member->stage = MEMBER_ASKED;
    if (!client_send(client, method, params, &member->err)) {
        fail(member);
    }
    json_decref(params);
}

static void begin(struct round *round, struct member *member)
{
    if (member->session->hello != NULL) {
        ask(round, member);
    } else if (session_greet(member->session, &round->cache, round->deadline_ns, &member->err)) {
        member->stage = MEMBER_GREETED;
        member->sent_ns = clock_now_ns();
    } else {
        fail(member);
    }
}

static void finish(const struct round *round, struct member *member, json_t *result)
{
    uint64_t now_ns = clock_now_ns();
    member->stage = MEMBER_DONE;
    if (has_sample(member)) {
        member->figures = json_incref(result);
    } else {
        member->figures = sample_from_stats(result);
        if (member->sent_ns >= member->rest_until_ns) {
            member->rest_until_ns = now_ns + REST_FACTOR * (now_ns - member->sent_ns);
        }
    }
    /* From outside there is no agent to have a version. */
    if (!member->session->is_outside) {
        copy(member->figures, "version", member->session->hello, "version");
    }
    json_decref(result);
    if (round->members->count > round->capacity) {
        session_disconnect(member->session);
    }
}

static void advance(const struct round *round, struct member *member)
{
    json_t *result = NULL;
    if (!client_receive_ready(&member->session->client, &result, &member->err)) {
        fail(member);
    } else if (result != NULL && member->stage == MEMBER_GREETED) {
        member->session->hello = result;
        ask(round, member);
    } else if (result != NULL) {
        finish(round, member, result);
    }
}

static bool is_awaited(const struct member *member)
{
    return member->stage == MEMBER_GREETED || member->stage == MEMBER_ASKED;
}

/* Returns how many members are awaited. `queued` tells whether others have yet to be asked. */
static size_t list_awaited(struct round *round, bool *queued)
{
    size_t count = 0;
    *queued = false;
    for (size_t i = 0; i < round->members->count; i++) {
        struct member *member = &round->members->items[i];
        *queued = *queued || member->stage == MEMBER_QUEUED;
        if (is_awaited(member)) {
            round->endpoints[count] = &member->session->client.endpoint;
            round->awaited[count++] = member;
        }
    }
    return count;
}

/* With more members than descriptors, silent ones must not keep the others waiting. Each has a
 * share of the time so small that all get a turn, and then goes back into the queue. */
static void make_room(struct round *round)
{
    bool queued = false;
    size_t count = list_awaited(round, &queued);
    size_t turns = round->members->count / round->capacity + 3;
    double share_ms = (double)round->plan.timeout_ms / (double)turns;
    for (size_t i = 0; queued && count >= round->capacity && i < count; i++) {
        if (clock_ms_since(round->awaited[i]->sent_ns) > share_ms) {
            session_disconnect(round->awaited[i]->session);
            round->awaited[i]->stage = MEMBER_QUEUED;
        }
    }
}

static void admit(struct round *round)
{
    bool queued = false;
    size_t open = list_awaited(round, &queued);
    uint64_t now_ns = clock_now_ns();
    for (size_t seen = 0; queued && seen < round->members->count && open < round->capacity;
         seen++) {
        struct member *member = &round->members->items[round->next++ % round->members->count];
        if (member->stage == MEMBER_QUEUED && member->retry_ns <= now_ns) {
            begin(round, member);
            open += is_awaited(member) ? 1 : 0;
        }
    }
}

/* False when nothing is left to wait for. */
static bool step(struct round *round)
{
    make_room(round);
    admit(round);
    bool queued = false;
    size_t count = list_awaited(round, &queued);
    if (count == 0 && !queued) {
        return false;
    }
    /* One more look after the deadline, lest our own slowness count against an agent. */
    bool in_time = clock_now_ns() < round->deadline_ns;
    fleet_wait(round->endpoints, round->ready, count,
               queued ? min_u64(round->deadline_ns, clock_after_ms(RETRY_MS)) : round->deadline_ns);
    for (size_t i = 0; i < count; i++) {
        if (round->ready[i]) {
            advance(round, round->awaited[i]);
        }
    }
    return in_time && (round->plan.is_abandoned == NULL || !round->plan.is_abandoned(0));
}

static void give_up(struct member *member, uint64_t timeout_ms)
{
    struct error ignored;
    struct process now;
    bool is_seen = process_find(member->session->process.pid, &now, &ignored);
    if (!is_seen || process_check_running(&now, &member->err)) {
        error_set(&member->err, ERROR_TIMEOUT, "process %d did not answer within %s",
                  session_pid(member->session), units_time((double)timeout_ms).text);
        error_hint(
            &member->err,
            "allow longer with --timeout; a debugger or a frozen container may be holding it");
    }
    /* Its reply may yet come, and pass for that of the next request. */
    session_disconnect(member->session);
}

bool round_run(member_list *members, struct round_plan plan, struct error *err)
{
    struct round round = {
        .members = members,
        .plan = plan,
        .deadline_ns = clock_after_ms(plan.timeout_ms),
        .capacity = fleet_capacity(),
        .awaited = memory_alloc(members->count * sizeof(struct member *)),
        .endpoints = memory_alloc(members->count * sizeof(struct endpoint *)),
        .ready = memory_alloc(members->count * sizeof(bool)),
    };
    bool ok = round.awaited != NULL && round.endpoints != NULL && round.ready != NULL;
    for (size_t i = 0; i < members->count; i++) {
        struct member *member = &members->items[i];
        json_decref(member->figures);
        *member = (struct member){.session = member->session,
                                  .skips_limit = member->skips_limit,
                                  .rest_until_ns = member->rest_until_ns};
    }
    while (ok && step(&round)) {
    }
    for (size_t i = 0; i < members->count; i++) {
        if (members->items[i].stage != MEMBER_DONE) {
            give_up(&members->items[i], plan.timeout_ms);
        }
    }
    memory_free(round.awaited);
    memory_free(round.endpoints);
    memory_free(round.ready);
    buffer_free(&round.cache.table);
    return ok || error_no_memory(err);
}
