/* A forked worker finds in itself all that its parent had: the same holder of 145 MiB, though it
 * may have 3 MiB of its own. So as much of a finding as the parent has too counts as inherited, if
 * the worker's pages bear that out: they are still shared, or are copies. What is left must fit
 * into the worker's other private pages. If it does not, the parent has it under another
 * name, or the parent's findings are not known, and then it is counted once for the family.
 */
#include "cli/service/claims.h"

#include <string.h>

#include "common/text.h"

bool claim_is(const struct claim *claim, const char *kind)
{
    return strcmp(json_get_text(claim->finding, "kind"), kind) == 0;
}

static bool agree(const json_t *one, const json_t *other, const char *key)
{
    return strcmp(json_get_text(one, key), json_get_text(other, key)) == 0;
}

static bool is_outside_heap(const struct claim *claim)
{
    return claim_is(claim, "outside_heap") ||
           strcmp(json_get_text(claim->finding, "cause"), "outside_heap") == 0;
}

/* Only its summary tells one part outside the heap from another, and a figure follows a ';'. */
static bool are_equal(const struct claim *one, const struct claim *other)
{
    static const char *const keys[] = {"kind", "cause", "path", "allocator", "module"};
    bool is_equal = one->entry->sharing.program == other->entry->sharing.program;
    for (size_t i = 0; is_equal && i < COUNT_OF(keys); i++) {
        is_equal = agree(one->finding, other->finding, keys[i]);
    }
    const char *summary = json_get_text(one->finding, "summary");
    return is_equal &&
           (!is_outside_heap(one) ||
            strncmp(summary, json_get_text(other->finding, "summary"), strcspn(summary, ";")) == 0);
}

/* A finding that says that all is well has no bytes. The service's shared memory has findings of
 * its own, from the kernel's figures. */
static bool is_left_out(const struct claim *claim)
{
    return claim->own_bytes == 0 ||
           (is_outside_heap(claim) &&
            text_ends_with(json_get_text(claim->finding, "summary"), "shared memory"));
}

static bool add_claims(const struct entry *entry, claim_list *claims)
{
    const json_t *findings = json_object_get(entry->result, "findings");
    for (size_t i = 0; entry->has_answered && i < json_array_size(findings); i++) {
        struct claim claim = {.entry = entry, .finding = json_array_get(findings, i)};
        claim.own_bytes = roster_figure(claim.finding, "bytes");
        while (claim.topic < claims->count && (claims->items[claim.topic].topic != claim.topic ||
                                               !are_equal(&claims->items[claim.topic], &claim))) {
            claim.topic++;
        }
        if (!is_left_out(&claim) && !ARRAY_PUSH(claims, claim)) {
            return false;
        }
    }
    return true;
}

static uint64_t bytes_of_parent(const claim_list *claims, const struct claim *claim)
{
    uint64_t bytes = 0;
    for (const struct claim *other = claims->items; other < claims->items + claims->count;
         other++) {
        if (other->entry == claim->entry->origin && other->topic == claim->topic) {
            bytes += roster_figure(other->finding, "bytes");
        }
    }
    return bytes;
}

static bool has_forks(const struct roster *roster, const struct entry *parent)
{
    for (size_t i = 0; i < roster->entries.count; i++) {
        if (roster->entries.items[i].origin == parent) {
            return true;
        }
    }
    return false;
}

/* Growth was measured in the process itself, and is in its other findings too. */
static bool is_anonymous(const struct claim *claim)
{
    return !claim_is(claim, "growth") && !claim_is(claim, "hugetlb");
}

static uint64_t minus_or_zero(uint64_t bytes, uint64_t part)
{
    return bytes - min_u64(part, bytes);
}

/* The claims from `first` to `end` are one process's, largest first. Those that exceed its own
 * `room` give up what its `shared` pages can hold. */
static void fit_into(struct claim *first, const struct claim *end, uint64_t room, uint64_t shared)
{
    const struct entry *origin = first->entry->origin;
    bool knows_parent = origin != NULL && origin->has_answered;
    uint64_t claimed = 0;
    for (const struct claim *claim = first; claim < end; claim++) {
        claimed += is_anonymous(claim) && !claim_is(claim, "leak") ? claim->own_bytes : 0;
    }
    uint64_t excess = min_u64(minus_or_zero(claimed, room), shared);
    for (struct claim *claim = first; claim < end; claim++) {
        uint64_t bytes = 0;
        if (claim_is(claim, "leak")) {
            /* A leak has no other name in the parent. */
            bytes = knows_parent ? 0 : min_u64(minus_or_zero(claim->own_bytes, room), shared);
        } else if (is_anonymous(claim)) {
            bytes = min_u64(claim->own_bytes, excess);
            excess -= bytes;
            /* A small rest is the worker's other memory rather than a part of this finding. */
            if (claim->own_bytes - bytes < CLAIM_MIN_BYTES && bytes > claim->own_bytes / 2) {
                bytes = claim->own_bytes;
            }
        }
        claim->own_bytes -= bytes;
        claim->common_bytes += knows_parent ? 0 : bytes;
    }
}

static void divide(const struct roster *roster, const claim_list *claims, struct claim *first,
                   const struct claim *end)
{
    const struct entry *entry = first->entry;
    uint64_t claimed = 0;
    for (struct claim *claim = first; claim < end; claim++) {
        claimed += is_anonymous(claim) ? claim->own_bytes : 0;
        if (claim_is(claim, "hugetlb")) {
            claim->common_bytes = min_u64(claim->own_bytes, entry->sharing.shared_hugetlb_bytes);
            claim->own_bytes -= claim->common_bytes;
        }
    }
    if (!entry->sharing.is_fork || (entry->origin == NULL && has_forks(roster, entry))) {
        return;
    }
    uint64_t own = entry->sharing.private_anonymous_bytes;
    uint64_t shared = entry->sharing.shared_anonymous_bytes;
    /* A block counts whether or not its pages were ever written. */
    uint64_t unwritten = minus_or_zero(claimed, own + shared);
    uint64_t inherited = 0;
    for (struct claim *claim = first; claim < end; claim++) {
        uint64_t bytes = is_anonymous(claim) ? bytes_of_parent(claims, claim) : 0;
        bytes = min_u64(min_u64(bytes, claim->own_bytes),
                        shared + entry->copied_bytes + unwritten - inherited);
        claim->own_bytes -= bytes;
        inherited += bytes;
    }
    fit_into(first, end, minus_or_zero(own + unwritten, minus_or_zero(inherited, shared)),
             minus_or_zero(shared, inherited));
}

bool claims_collect(const struct roster *roster, claim_list *claims, struct error *err)
{
    for (size_t i = 0; i < roster->entries.count; i++) {
        if (!add_claims(&roster->entries.items[i], claims)) {
            return error_no_memory(err);
        }
    }
    for (size_t first = 0, end = 0; first < claims->count; first = end) {
        while (end < claims->count && claims->items[end].entry == claims->items[first].entry) {
            end++;
        }
        divide(roster, claims, claims->items + first, claims->items + end);
    }
    return true;
}
