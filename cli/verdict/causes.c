/* Two snapshots give exact changes, but a busy process is never the same twice. So a change counts
 * only above a floor, above a share of the process, and above twice what the same figure has also
 * fallen by during the span. Lost blocks do not come back, so they need only a small floor.
 */
#include "cli/verdict/causes.h"

#include <stdlib.h>
#include <string.h>

#include "cli/diagnose/advice.h"
#include "cli/diagnose/runtime_parts.h"
#include "cli/owners/growth.h"
#include "cli/owners/words.h"
#include "cli/profile/profile.h"
#include "cli/render/origin.h"
#include "cli/render/table.h"
#include "cli/verdict/series.h"

#define MIN_BYTES ((int64_t)(512 * KIB))
#define MIN_LEAK_BYTES ((int64_t)(8 * KIB))

enum {
    SHARE_DIVISOR = 1000,
    FALL_FACTOR = 2,
    /* Below this share of the largest change, one is not worth a finding. */
    PART_DIVISOR = 10,
    MAX_OWNERS = 3,
    /* Growth is unexplained only above this many floors, since as many parts may each have grown
     * by just under one. */
    PARTS = 3,
    /* A process that allocates this many times the floor in the span is called busy. */
    CHURN_FACTOR = 16
};

struct search {
    const struct growth_span *span;
    json_t *findings;
    int64_t min_heap_bytes;
    int64_t min_resident_bytes;
};

static int64_t number_in(const json_t *object, const char *key)
{
    /* The sums of a few figures of an untrusted reply must not overflow. */
    json_int_t value = json_integer_value(json_object_get(object, key));
    return value > -(INT64_MAX >> 8) && value < INT64_MAX >> 8 ? value : 0;
}

static int64_t change_in(const json_t *first, const json_t *second, const char *group,
                         const char *key)
{
    first = group != NULL ? json_object_get(first, group) : first;
    second = group != NULL ? json_object_get(second, group) : second;
    bool is_known = json_object_get(first, key) != NULL && json_object_get(second, key) != NULL;
    return is_known ? number_in(second, key) - number_in(first, key) : 0;
}

int64_t causes_change(const struct growth_span *span, const char *group, const char *key)
{
    return change_in(span->first->stats, span->second->stats, group, key);
}

static int64_t greater(int64_t one, int64_t other)
{
    return one > other ? one : other;
}

static int64_t lesser(int64_t one, int64_t other)
{
    return one < other ? one : other;
}

static json_t *add_growth(const struct search *search, const char *cause, int64_t bytes,
                          const struct buffer *summary)
{
    json_t *finding = json_push_object(search->findings);
    double per_hour = (double)bytes * MS_PER_HOUR / (double)max_u64(search->span->duration_ms, 1);
    json_put_text(finding, "kind", "growth");
    json_put_text(finding, "cause", cause);
    json_put_figure(finding, "bytes", (uint64_t)bytes);
    json_put_figure(finding, "bytes_per_hour", per_hour < 0x1p62 ? (uint64_t)per_hour : INT64_MAX);
    json_put_text(finding, "summary", buffer_text(summary));
    return finding;
}

/* `site` must have names already. */
static void put_frames(json_t *finding, const json_t *site)
{
    json_object_set(finding, "frames", json_object_get(site, "frames"));
    json_object_set(finding, "complete", json_object_get(site, "complete"));
}

/* The site of the profile that has the most live bytes, if that is a fair part of `bytes`. */
static const json_t *top_site(const struct search *search, bool is_mmap, int64_t bytes)
{
    const json_t *sites = json_object_get(search->span->profile, "sites");
    for (size_t i = 0; i < json_array_size(sites); i++) {
        const json_t *site = json_array_get(sites, i);
        if (profile_is_mmap(site) == is_mmap) {
            return number_in(site, "live_bytes") > bytes / PART_DIVISOR ? site : NULL;
        }
    }
    return NULL;
}

static bool put_largest_site(const struct search *search, json_t *finding, json_t *holder,
                             struct error *err)
{
    json_t *entries = json_pack("[O]", holder);
    bool ok = origin_resolve(search->span->second->blocks, entries, search->span->pid, err);
    put_frames(finding, json_array_get(json_object_get(holder, "sites"), 0));
    json_decref(entries);
    return ok;
}

/* One line of code can lose blocks of many sizes. Returns {sites}, the largest first. */
static json_t *sum_leak_sites(const json_t *groups)
{
    json_t *by_stack = json_object();
    json_t *holder = json_object();
    json_t *sums = json_put_array(holder, "sites");
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *sites = json_object_get(json_array_get(groups, i), "sites");
        for (size_t at = 0; at < json_array_size(sites); at++) {
            json_t *site = json_array_get(sites, at);
            if (json_get_flag(site, "inferred")) {
                continue;
            }
            struct buffer stack = {0};
            json_append_to(&stack, json_object_get(site, "frames"));
            json_t *sum = json_object_get(by_stack, buffer_text(&stack));
            if (sum == NULL) {
                sum = json_push_object(sums);
                json_object_set(sum, "frames", json_object_get(site, "frames"));
                json_object_set(by_stack, buffer_text(&stack), sum);
            }
            /* Each sample of a small block stands for about as many bytes as any other. */
            int64_t weight = greater(number_in(site, "bytes"), number_in(site, "blocks") << 15);
            json_put_figure(sum, "bytes", (uint64_t)(number_in(sum, "bytes") + weight));
            buffer_free(&stack);
        }
    }
    json_sort_down(sums, "bytes");
    json_decref(by_stack);
    return holder;
}

/* The kind of block that has over half of the newly lost bytes, or NULL. */
static const char *mostly_lost(const json_t *before, const json_t *groups, int64_t bytes)
{
    json_t *changes = json_object();
    const json_t *const lists[] = {before, groups};
    const char *name = NULL;
    for (size_t list = 0; list < 2; list++) {
        for (size_t i = 0; i < json_array_size(lists[list]); i++) {
            const json_t *group = json_array_get(lists[list], i);
            const char *key = json_get_text(group, "name");
            int64_t sum =
                number_in(changes, key) + (list == 0 ? -1 : 1) * number_in(group, "bytes");
            json_object_set_new(changes, key, json_integer(sum));
            name = list == 1 && sum > bytes / 2 ? key : name;
        }
    }
    json_decref(changes);
    return name;
}

static bool find_leak(const struct search *search, struct error *err)
{
    const json_t *first = search->span->first->blocks;
    const json_t *second = search->span->second->blocks;
    int64_t bytes = change_in(first, second, "leaks", "leaked_bytes");
    int64_t blocks = change_in(first, second, "leaks", "leaked_blocks");
    if (bytes < MIN_LEAK_BYTES || blocks <= 0) {
        return true;
    }
    const json_t *groups = json_object_get(json_object_get(second, "leaks"), "groups");
    const char *type =
        mostly_lost(json_object_get(json_object_get(first, "leaks"), "groups"), groups, bytes);
    struct buffer text = {0};
    buffer_printf(&text, "a leak: nothing leads to ");
    words_append_count((uint64_t)blocks, "more block", "more blocks", &text);
    buffer_printf(&text, "%s%.200s", type != NULL ? ", mostly " : " of various kinds",
                  type != NULL ? type : "");
    json_t *finding = add_growth(search, "leak", bytes, &text);
    buffer_free(&text);
    if (type != NULL) {
        json_put_text(finding, "type", type);
    }
    advice_put(finding, "free them after their last use; hpcmd %d leaks lists them",
               search->span->pid);
    json_t *sites = sum_leak_sites(groups);
    bool ok = put_largest_site(search, finding, sites, err);
    json_decref(sites);
    return ok;
}

static bool add_owner(const struct search *search, json_t *owner, struct error *err)
{
    const char *path = json_get_text(owner, "path");
    int64_t bytes = number_in(owner, "bytes_delta");
    struct buffer text = {0};
    buffer_printf(&text, "%s keeps more and more: ", words_title(owner));
    words_append_contents(owner, &text);
    if (number_in(owner, "entries_delta") > 0) {
        buffer_printf(&text, "; %s of them are new",
                      units_count((uint64_t)number_in(owner, "entries_delta")).text);
    }
    json_t *finding = add_growth(search, "container", bytes, &text);
    json_put_text(finding, "path", path);
    json_object_set(finding, "type", json_object_get(owner, "type"));
    json_put_figure(finding, "total_bytes", json_get_figure(owner, "bytes"));
    text.size = 0;
    advice_append_under(&text, path);
    advice_put(finding, "limit its size; to look inside: hpcmd %d holders%s", search->span->pid,
               buffer_text(&text));
    buffer_free(&text);
    return put_largest_site(search, finding, owner, err);
}

/* Where others have shrunk, blocks may only have changed their owner. Those have no samples. */
static bool find_owners(const struct search *search, struct error *err)
{
    const struct growth_span *span = search->span;
    json_t *blocks = span->second->blocks;
    json_t *values = json_object();
    bool ok = growth_compare_owners(blocks, span->first->blocks, err) &&
              growth_list_owners(blocks, values, err);
    json_decref(values);
    const json_t *owners = json_object_get(blocks, "owner_growth");
    int64_t net = 0;
    int64_t gross = 0;
    for (size_t i = 0; i < json_array_size(owners); i++) {
        net += number_in(json_array_get(owners, i), "bytes_delta");
        gross += greater(number_in(json_array_get(owners, i), "bytes_delta"), 0);
    }
    bool may_have_moved = span->profile != NULL && gross > net + net / 4;
    int64_t named = 0;
    for (size_t i = 0, listed = 0;
         ok && net >= search->min_heap_bytes && i < json_array_size(owners) && listed < MAX_OWNERS;
         i++) {
        json_t *owner = json_array_get(owners, i);
        int64_t bytes = number_in(owner, "bytes_delta");
        if (bytes >= greater(search->min_heap_bytes / 2, net / PART_DIVISOR) &&
            (!may_have_moved || json_object_get(owner, "sites") != NULL)) {
            ok = add_owner(search, owner, err);
            named += bytes;
            listed++;
        }
    }
    if (ok && net - named >= greater(search->min_heap_bytes, net / 2)) {
        struct buffer text = {0};
        buffer_printf(&text, "live blocks, spread over many owners");
        json_t *finding = add_growth(search, "heap", net - named, &text);
        buffer_free(&text);
        put_frames(finding, named == 0 ? top_site(search, false, net) : NULL);
        advice_put(finding, "hpcmd %d profile shows who allocates them", span->pid);
    }
    return ok;
}

static void find_unexamined_heap(const struct search *search)
{
    int64_t bytes = causes_change(search->span, NULL, "heap_in_use_bytes");
    if (bytes >= search->min_heap_bytes) {
        struct buffer text = {0};
        buffer_printf(&text, "blocks from malloc; whether they have leaked is not known");
        json_t *finding = add_growth(search, "heap", bytes, &text);
        buffer_free(&text);
        put_frames(finding, top_site(search, false, bytes));
        advice_put(finding, "hpcmd %d profile shows who allocates them", search->span->pid);
    }
}

/* Free memory is growth only as far as the heap has grown by more than its blocks. What the
 * program has merely freed is not. */
static void find_free_memory(const struct search *search)
{
    const struct growth_span *span = search->span;
    int64_t left = causes_change(span, "resident", "heap_bytes") -
                   greater(causes_change(span, "heap_resident", "in_use_bytes"), 0);
    int64_t pinned = lesser(left, causes_change(span, "heap_resident", "pinned_bytes"));
    int64_t kept = lesser(left - greater(pinned, 0),
                          causes_change(span, "heap_resident", "reclaimable_bytes") +
                              causes_change(span, "heap_resident", "arena_tops_bytes"));
    struct buffer text = {0};
    if (pinned >= search->min_resident_bytes) {
        const json_t *worst = json_array_get(json_object_get(span->second->blocks, "survivors"), 0);
        buffer_printf(&text, "fragmentation: free memory that shares its pages with %s%.200s",
                      worst != NULL ? "live blocks, mainly " : "live blocks",
                      json_get_text(worst, "name"));
        json_t *finding = add_growth(search, "fragmentation", pinned, &text);
        json_object_set(finding, "type", json_object_get(worst, "name"));
        put_frames(finding, top_site(search, false, 0));
        advice_put(finding, "no trim releases it: allocate these apart from short-lived blocks");
    }
    if (kept >= search->min_resident_bytes) {
        text.size = 0;
        buffer_printf(&text, "whole free pages that the allocator keeps");
        advice_put(add_growth(search, "reclaimable", kept, &text),
                   "hpcmd %d trim --dry-run says how much a trim would give back", span->pid);
    }
    buffer_free(&text);
}

/* Returns how much of the anonymous memory's growth by `bytes` it has explained. */
static int64_t find_runtime_part(const struct search *search, int64_t bytes)
{
    const struct growth_span *span = search->span;
    struct part_growth part = runtime_parts_find_growth(span->first->stats, span->second->stats);
    bytes = lesser(bytes, (int64_t)part.bytes);
    if (bytes < search->min_resident_bytes) {
        return 0;
    }
    struct buffer text = {0};
    buffer_printf(&text, "%s", part.summary);
    runtime_parts_advise(add_growth(search, "outside_heap", bytes, &text), part.name, span->pid);
    buffer_free(&text);
    return bytes;
}

static void find_outside(const struct search *search)
{
    static const char *const parts[][2] = {
        {"anonymous_bytes", "the program's mappings, a runtime's heap, or globals"},
        {"shared_bytes", "shared memory"},
        {"stacks_bytes", "the threads' stacks"}};
    const struct growth_span *span = search->span;
    bool has_heap_inside =
        json_object_get(json_object_get(span->second->stats, "resident"), "heap_bytes") == NULL;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        int64_t bytes = causes_change(span, "resident", parts[i][0]);
        if (i == 0 && has_heap_inside) {
            bytes -= greater(causes_change(span, NULL, "heap_in_use_bytes") +
                                 causes_change(span, NULL, "heap_free_bytes"),
                             0);
        }
        bytes -= i == 0 ? find_runtime_part(search, bytes) : 0;
        if (bytes < search->min_resident_bytes) {
            continue;
        }
        struct buffer text = {0};
        buffer_printf(&text, "outside the heap: %s", parts[i][1]);
        int64_t threads = causes_change(span, NULL, "threads");
        if (i == 2 && threads > 0) {
            buffer_printf(&text, "; there are %s more threads",
                          units_count((uint64_t)threads).text);
        }
        json_t *finding = add_growth(search, "outside_heap", bytes, &text);
        buffer_free(&text);
        put_frames(finding, i < 2 ? top_site(search, true, bytes) : NULL);
        advice_put(finding, "hpcmd %d %s", span->pid,
                   i < 2 ? "maps --sort size shows each region" : "threads shows where they wait");
    }
}

/* Files are left out, since the profiler itself makes their unwind tables resident. */
static void find_unexplained(const struct search *search)
{
    const struct growth_span *span = search->span;
    int64_t bytes = causes_change(span, NULL, "rss_bytes") -
                    causes_change(span, "resident", "agent_bytes") -
                    causes_change(span, "resident", "files_bytes");
    if (bytes >= PARTS * greater(search->min_heap_bytes, search->min_resident_bytes)) {
        struct buffer text = {0};
        buffer_printf(&text, "RSS has grown, but hpcmd cannot tell in which part");
        advice_put(add_growth(search, "unknown", bytes, &text),
                   "hpcmd %d maps --sort size shows each region", span->pid);
        buffer_free(&text);
    }
}

static void add_no_growth(const struct search *search)
{
    const struct growth_span *span = search->span;
    int64_t allocated = number_in(span->profile, "allocated_bytes");
    bool is_busy = allocated >= CHURN_FACTOR * MIN_BYTES;
    struct buffer text = {0};
    buffer_printf(
        &text, "no part has grown by more than %s in %s",
        units_bytes((uint64_t)greater(search->min_heap_bytes, search->min_resident_bytes)).text,
        units_time((double)span->duration_ms).text);
    if (is_busy) {
        buffer_printf(&text, ", though about %s was allocated and freed",
                      units_bytes((uint64_t)allocated).text);
    }
    json_t *finding = json_push_object(search->findings);
    json_put_text(finding, "kind", is_busy ? "churn" : "steady");
    json_put_figure(finding, "bytes", 0);
    json_put_figure(finding, "allocated_bytes", is_busy ? (uint64_t)allocated : FIGURE_UNKNOWN);
    json_put_text(finding, "summary", buffer_text(&text));
    advice_put(
        finding,
        "to see slower growth, watch for longer with --for, or record it: hpcmd %d set timeline=1m",
        span->pid);
    buffer_free(&text);
}

static int64_t min_change_bytes(const struct growth_span *span, const char *key)
{
    uint64_t fall = min_u64(series_largest_fall(span->samples, key), INT64_MAX >> 8);
    return greater(greater(MIN_BYTES, number_in(span->first->stats, "rss_bytes") / SHARE_DIVISOR),
                   FALL_FACTOR * (int64_t)fall);
}

/* Growth of one kind brings a little of the others with it. A leak is a bug at any size. */
static void drop_side_effects(json_t *findings)
{
    int64_t min_bytes = number_in(json_array_get(findings, 0), "bytes") / PART_DIVISOR;
    for (size_t i = json_array_size(findings); i-- > 1;) {
        const json_t *finding = json_array_get(findings, i);
        if (number_in(finding, "bytes") < min_bytes &&
            strcmp(json_get_text(finding, "cause"), "leak") != 0) {
            json_array_remove(findings, i);
        }
    }
}

bool causes_find(const struct growth_span *span, json_t *findings, struct error *err)
{
    struct search search = {span, findings, min_change_bytes(span, "heap_in_use_bytes"),
                            min_change_bytes(span, "rss_bytes")};
    bool has_owners = json_object_get(span->first->blocks, "owners") != NULL &&
                      json_object_get(span->second->blocks, "owners") != NULL;
    if (!find_leak(&search, err) || (has_owners && !find_owners(&search, err))) {
        return false;
    }
    if (!has_owners && json_array_size(findings) == 0) {
        find_unexamined_heap(&search);
    }
    find_free_memory(&search);
    find_outside(&search);
    if (json_array_size(findings) == 0) {
        find_unexplained(&search);
    }
    if (json_array_size(findings) == 0) {
        add_no_growth(&search);
    }
    if (!json_sort_down(findings, "bytes")) {
        return error_no_memory(err);
    }
    drop_side_effects(findings);
    return true;
}
