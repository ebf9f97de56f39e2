/* claims.c has divided each process's findings into its own bytes and those that it shares. Here
 * the claims of one topic become one finding, in which shared bytes count once for each family. A
 * worker that has far more than the median of its peers is an outlier, and gets a finding to
 * itself. Last come the findings that only a sum over the processes shows.
 */
#include "cli/service/findings.h"

#include <stdio.h>
#include <string.h>

#include "cli/service/claims.h"
#include "common/text.h"

#define MIN_GROWTH_BYTES (512 * KIB)
#define MIN_LEAK_EXCESS_BYTES (64 * KIB)

enum {
    SHARE_DIVISOR = 10
};

/* The highest comes first, and within a rank the largest. */
enum rank {
    RANK_COMMON,
    RANK_OUTLIER,
    RANK_LEAKING_OUTLIER,
    RANK_GROWTH,
    RANKS
};

struct verdict {
    const struct roster *roster;
    claim_list claims;
    json_t *ranked[RANKS];
    uint64_t notable_bytes;
    ARRAY(uint64_t) figures; /* scratch, with room for one an entry */
};

/* Workers are the processes that one parent has started from one program. */
static bool are_peers(const struct entry *one, const struct entry *other)
{
    return other->has_answered && other->is_measured &&
           one->process.parent_pid == other->process.parent_pid &&
           one->sharing.program == other->sharing.program;
}

static uint64_t lower_median(struct verdict *verdict)
{
    ARRAY_SORT(&verdict->figures, array_compare_keys);
    return verdict->figures.items[(verdict->figures.count - 1) / 2];
}

struct comparison {
    size_t peers; /* with the process itself */
    uint64_t usual_bytes;
    bool is_outlier;
};

static struct comparison compare_with_peers(struct verdict *verdict, const struct claim *claim)
{
    const struct roster *roster = verdict->roster;
    struct comparison comparison = {0};
    if (!claim->entry->is_measured) {
        return comparison;
    }
    for (size_t i = 0; i < roster->entries.count; i++) {
        if (are_peers(claim->entry, &roster->entries.items[i])) {
            verdict->figures.items[comparison.peers++] =
                roster->entries.items[i].sharing.private_anonymous_bytes;
        }
    }
    verdict->figures.count = comparison.peers;
    uint64_t usual_private_bytes = lower_median(verdict);
    memset(verdict->figures.items, 0, comparison.peers * sizeof(uint64_t));
    for (size_t i = claim->topic, count = 0; i < verdict->claims.count; i++) {
        const struct claim *other = &verdict->claims.items[i];
        if (other->topic == claim->topic && are_peers(claim->entry, other->entry) &&
            count < comparison.peers) {
            verdict->figures.items[count++] = other->own_bytes;
        }
    }
    comparison.usual_bytes = lower_median(verdict);
    uint64_t excess = claim->own_bytes - min_u64(comparison.usual_bytes, claim->own_bytes);
    if (claim_is(claim, "leak") || claim_is(claim, "growth")) {
        /* A lone worker is compared with its parent. */
        comparison.is_outlier =
            comparison.peers > 1
                ? excess > comparison.usual_bytes && excess >= MIN_LEAK_EXCESS_BYTES
                : claim->entry->origin != NULL && claim->own_bytes >= MIN_LEAK_EXCESS_BYTES;
    } else {
        /* The others may have nearly as much, and yet no finding. */
        comparison.is_outlier =
            excess > comparison.usual_bytes && excess >= CLAIM_MIN_BYTES &&
            claim->entry->sharing.private_anonymous_bytes >= usual_private_bytes + excess / 2;
    }
    return comparison;
}

static void put_share(json_t *finding, const struct entry *entry, uint64_t bytes)
{
    json_t *share = json_push_object_to(finding, "processes");
    json_put_figure(share, "pid", (uint64_t)entry->process.pid);
    json_put_figure(share, "bytes", bytes);
    json_put_figure(finding, "bytes", roster_figure(finding, "bytes") + bytes);
}

static void advise_trim(const struct verdict *verdict, json_t *finding, const char *rest)
{
    struct buffer text = {0};
    service_append_command(verdict->roster->service, "trim", &text);
    buffer_printf(&text, "%s", rest);
    json_put_buffer(finding, "advice", &text);
}

/* The finding takes its text from one process, so the figures in that text are that process's. */
static json_t *start_finding(const struct verdict *verdict, const struct claim *model,
                             enum rank rank)
{
    json_t *finding = json_push_object(verdict->ranked[rank]);
    json_object_update(finding, (json_t *)model->finding);
    json_put_figure(finding, "bytes", 0);
    json_put_figure(finding, "pid", (uint64_t)model->entry->process.pid);
    return finding;
}

static void add_outlier(const struct verdict *verdict, const struct claim *claim,
                        struct comparison comparison)
{
    enum rank rank = claim_is(claim, "leak") ? RANK_LEAKING_OUTLIER : RANK_OUTLIER;
    json_t *finding = start_finding(verdict, claim, claim_is(claim, "growth") ? RANK_GROWTH : rank);
    put_share(finding, claim->entry, claim->own_bytes);
    json_put_flag(finding, "is_outlier", true);
    struct buffer text = {0};
    buffer_printf(&text, "in process %d", claim->entry->process.pid);
    if (comparison.peers == 1) {
        buffer_printf(&text, ", and not inherited from its parent");
    } else {
        buffer_printf(&text, ", an outlier among %zu workers", comparison.peers);
    }
    if (comparison.peers > 1 && comparison.usual_bytes > 0) {
        buffer_printf(&text, "; a typical worker has %s", units_bytes(comparison.usual_bytes).text);
    }
    json_put_buffer(finding, "where", &text);
}

/* What a family has in common is charged to the first claim that has it. */
static uint64_t charge_of(const struct verdict *verdict, const struct claim *claim)
{
    uint64_t charged = 0;
    for (const struct claim *earlier = verdict->claims.items + claim->topic; earlier < claim;
         earlier++) {
        if (earlier->topic == claim->topic &&
            earlier->entry->sharing.family == claim->entry->sharing.family) {
            charged = max_u64(charged, earlier->common_bytes);
        }
    }
    return claim->own_bytes + claim->common_bytes - min_u64(charged, claim->common_bytes);
}

static void put_where(json_t *finding, const struct claim *model, uint64_t seen_bytes)
{
    size_t count = json_array_size(json_object_get(finding, "processes"));
    uint64_t bytes = roster_figure(finding, "bytes");
    struct buffer text = {0};
    if (count == 1) {
        buffer_printf(&text, "in process %d", model->entry->process.pid);
    } else {
        buffer_printf(&text, "in %zu processes%s; process %d is shown", count,
                      seen_bytes >= bytes + bytes / 100 ? ", counted once where shared" : "",
                      model->entry->process.pid);
    }
    json_put_buffer(finding, "where", &text);
}

static void add_merged(const struct verdict *verdict, size_t topic, const struct claim *model)
{
    json_t *finding =
        start_finding(verdict, model, claim_is(model, "growth") ? RANK_GROWTH : RANK_COMMON);
    uint64_t seen_bytes = 0;
    uint64_t bytes_an_hour = 0;
    for (size_t i = topic; i < verdict->claims.count; i++) {
        const struct claim *claim = &verdict->claims.items[i];
        if (claim->topic == topic && (!claim->is_outlier || charge_of(verdict, claim) > 0)) {
            put_share(finding, claim->entry, charge_of(verdict, claim));
            seen_bytes += roster_figure(claim->finding, "bytes");
            bytes_an_hour += roster_figure(claim->finding, "bytes_per_hour");
        }
    }
    if (json_object_get(finding, "bytes_per_hour") != NULL) {
        json_put_figure(finding, "bytes_per_hour", bytes_an_hour);
    }
    json_sort_down(json_object_get(finding, "processes"), "bytes");
    put_where(finding, model, seen_bytes);
    char own_trim[48];
    snprintf(own_trim, sizeof own_trim, "hpcmd %d trim", model->entry->process.pid);
    const char *advice = json_get_text(model->finding, "advice");
    if (text_starts_with(advice, own_trim)) {
        advise_trim(verdict, finding, advice + strlen(own_trim));
    }
}

/* An outlier has a finding to itself, but for what it has in common with its family. */
static void merge_topic(struct verdict *verdict, size_t topic)
{
    struct claim *end = verdict->claims.items + verdict->claims.count;
    for (struct claim *claim = verdict->claims.items + topic; claim < end; claim++) {
        struct comparison comparison =
            claim->topic == topic ? compare_with_peers(verdict, claim) : (struct comparison){0};
        claim->is_outlier = claim->is_outlier || comparison.is_outlier;
        if (comparison.is_outlier) {
            add_outlier(verdict, claim, comparison);
        }
    }
    const struct claim *model = NULL;
    uint64_t largest_bytes = 0;
    for (struct claim *claim = verdict->claims.items + topic; claim < end; claim++) {
        if (claim->topic != topic) {
            continue;
        }
        claim->own_bytes = claim->is_outlier ? 0 : claim->own_bytes;
        if (charge_of(verdict, claim) > largest_bytes) {
            largest_bytes = charge_of(verdict, claim);
            model = claim;
        }
    }
    if (model != NULL) {
        add_merged(verdict, topic, model);
    }
}

typedef uint64_t share_reader(const struct entry *entry);

/* A finding that no process has by itself. NULL if the shares add up to too little. */
static json_t *add_sum(const struct verdict *verdict, const char *kind, const char *summary,
                       share_reader *share_of)
{
    json_t *finding = json_pack("{s:s,s:i,s:s}", "kind", kind, "bytes", 0, "summary", summary);
    for (size_t i = 0; i < verdict->roster->entries.count; i++) {
        const struct entry *entry = &verdict->roster->entries.items[i];
        if (share_of(entry) > 0) {
            put_share(finding, entry, share_of(entry));
        }
    }
    if (roster_figure(finding, "bytes") < verdict->notable_bytes) {
        json_decref(finding);
        return NULL;
    }
    json_t *shares = json_object_get(finding, "processes");
    json_sort_down(shares, "bytes");
    int pid = (int)roster_figure(json_array_get(shares, 0), "pid");
    json_put_figure(finding, "pid", (uint64_t)pid);
    struct buffer text = {0};
    if (json_array_size(shares) == 1) {
        buffer_printf(&text, "in process %d", pid);
    } else {
        buffer_printf(&text, "in %zu processes; %d has the most, %s", json_array_size(shares), pid,
                      units_bytes(roster_figure(json_array_get(shares, 0), "bytes")).text);
    }
    json_put_buffer(finding, "where", &text);
    return json_array_append_new(verdict->ranked[RANK_COMMON], finding) == 0 ? finding : NULL;
}

static uint64_t share_of_copies(const struct entry *entry)
{
    return entry->copied_bytes;
}

static uint64_t share_of_shared_memory(const struct entry *entry)
{
    return entry->sharing.shared_memory_pss_bytes;
}

static bool has_finding(const struct entry *entry, const char *kind)
{
    const json_t *findings = json_object_get(entry->result, "findings");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        if (strcmp(json_get_text(json_array_get(findings, i), "kind"), kind) == 0) {
            return true;
        }
    }
    return false;
}

static uint64_t reclaimable_in(const struct entry *entry)
{
    return roster_figure(json_object_get(entry->result, "heap_resident"), "reclaimable_bytes");
}

static uint64_t share_of_small_reclaimable(const struct entry *entry)
{
    if (has_finding(entry, "reclaimable") || has_finding(entry, "arenas")) {
        return 0;
    }
    uint64_t bytes = reclaimable_in(entry);
    bytes -= entry->origin != NULL ? min_u64(reclaimable_in(entry->origin), bytes) : 0;
    return entry->sharing.is_fork ? min_u64(bytes, entry->sharing.private_anonymous_bytes) : bytes;
}

static void add_sums(const struct verdict *verdict)
{
    json_t *finding =
        add_sum(verdict, "copied",
                "pages that workers inherited from their parent, and no longer share with it",
                share_of_copies);
    json_put_text(finding, "advice",
                  "a write to a page copies it: leave what is loaded before the fork unchanged "
                  "(in Python, call gc.freeze() first), or keep it in shared memory");
    finding = add_sum(verdict, "outside_heap", "shared memory", share_of_shared_memory);
    struct buffer text = {0};
    buffer_printf(&text, "hpcmd %d maps shows each region", (int)roster_figure(finding, "pid"));
    json_put_buffer(finding, "advice", &text);
    finding = add_sum(verdict, "reclaimable",
                      "whole free pages, too few in each process for a finding of its own",
                      share_of_small_reclaimable);
    advise_trim(verdict, finding, " gives them back");
}

/* A worker's RSS also grows when it touches shared memory that was there already. */
static void add_shared_growth(const struct verdict *verdict, struct shared_growth growth)
{
    if (growth.bytes < MIN_GROWTH_BYTES) {
        return;
    }
    json_t *finding = json_push_object(verdict->ranked[RANK_GROWTH]);
    json_put_text(finding, "kind", "growth");
    json_put_text(finding, "cause", "outside_heap");
    json_put_figure(finding, "bytes", growth.bytes);
    json_put_figure(
        finding, "bytes_per_hour",
        (uint64_t)((double)growth.bytes * MS_PER_HOUR / (double)max_u64(growth.span_ms, 1)));
    json_put_text(finding, "summary", "outside the heap: shared memory");
    json_put_text(finding, "where", "in the service as a whole");
    struct buffer text = {0};
    service_append_command(verdict->roster->service, "maps", &text);
    buffer_printf(&text, " shows each region");
    json_put_buffer(finding, "advice", &text);
}

static void add_steady(const struct verdict *verdict)
{
    for (size_t i = 0; i < verdict->roster->entries.count; i++) {
        const struct entry *entry = &verdict->roster->entries.items[i];
        if (!entry->has_answered || json_object_get(entry->result, "watched_ms") == NULL) {
            return;
        }
    }
    json_t *finding = json_push_object(verdict->ranked[RANK_GROWTH]);
    json_put_text(finding, "kind", "steady");
    json_put_figure(finding, "bytes", 0);
    json_put_text(finding, "summary", "none of the processes has grown while it was watched");
    json_put_text(finding, "advice", "to see slower growth, watch for longer with --for");
}

static void add_healthy(const struct verdict *verdict, json_t *findings)
{
    for (size_t i = 0; i < verdict->roster->entries.count; i++) {
        const struct entry *entry = &verdict->roster->entries.items[i];
        if (!entry->has_answered || !has_finding(entry, "healthy")) {
            return;
        }
    }
    json_t *finding = json_push_object(findings);
    json_put_text(finding, "kind", "healthy");
    json_put_figure(finding, "bytes", 0);
    json_put_text(finding, "summary", "nothing stands out in any of the processes");
    struct buffer text = {0};
    service_append_command(verdict->roster->service, "watch", &text);
    buffer_printf(&text, " shows which of them grows");
    json_put_buffer(finding, "advice", &text);
}

bool service_findings_put(const struct roster *roster, struct shared_growth growth, json_t *result,
                          struct error *err)
{
    struct verdict verdict = {
        .roster = roster,
        .notable_bytes =
            max_u64(CLAIM_MIN_BYTES, roster_figure(result, "pss_bytes") / SHARE_DIVISOR)};
    for (int rank = 0; rank < RANKS; rank++) {
        verdict.ranked[rank] = json_array();
    }
    bool ok = claims_collect(roster, &verdict.claims, err) &&
              (ARRAY_RESERVE(&verdict.figures, roster->entries.count) || error_no_memory(err));
    for (size_t i = 0; ok && i < verdict.claims.count; i++) {
        if (verdict.claims.items[i].topic == i) {
            merge_topic(&verdict, i);
        }
    }
    add_sums(&verdict);
    add_shared_growth(&verdict, growth);
    if (json_array_size(verdict.ranked[RANK_GROWTH]) == 0) {
        add_steady(&verdict);
    }
    json_t *findings = json_put_array(result, "findings");
    for (int rank = RANKS; rank-- > 0;) {
        ok = ok && ((json_sort_down(verdict.ranked[rank], "bytes") &&
                     json_array_extend(findings, verdict.ranked[rank]) == 0) ||
                    error_no_memory(err));
        json_decref(verdict.ranked[rank]);
    }
    if (json_array_size(findings) == 0) {
        add_healthy(&verdict, findings);
    }
    ARRAY_FREE(&verdict.figures);
    ARRAY_FREE(&verdict.claims);
    return ok;
}
