#include "common/heap/regions.h"

#include <string.h>

#include "common/os/residency.h"
#include "common/os/subject.h"
#include "common/os/system.h"

enum {
    PEEK_BYTES = 256
};

/* Owners of parts of anonymous mappings, which the kernel merges when they adjoin. */
typedef ARRAY(struct region) claim_list;

static bool find_stack(const struct peek_pipe *pipe, const struct host_threads *threads,
                       const struct host_thread *thread, struct range *stack)
{
    uint64_t block[THREAD_BLOCK_BYTES / sizeof(uint64_t)];
    size_t bytes = 0;
    while (thread->pointer != 0 && bytes < sizeof block &&
           peek_pipe_read(pipe, thread->pointer + bytes, (char *)block + bytes, PEEK_BYTES)) {
        bytes += PEEK_BYTES;
    }
    return threads_find_stack(threads, thread->pointer, thread->tid, block, bytes / sizeof block[0],
                              stack);
}

static bool claim_stacks(const struct regions *regions, claim_list *claims, struct error *err)
{
    struct peek_pipe pipe;
    if (!peek_pipe_open(&pipe, err)) {
        return false;
    }
    bool ok = true;
    for (size_t i = 0; ok && i < regions->threads.list.count; i++) {
        struct region claim = {.kind = REGION_STACK, .thread = &regions->threads.list.items[i]};
        if (!claim.thread->is_agent &&
            find_stack(&pipe, &regions->threads, claim.thread, &claim.range)) {
            ok = ARRAY_PUSH(claims, claim) || error_no_memory(err);
        }
    }
    peek_pipe_close(&pipe);
    return ok;
}

static bool claim_for_agent(claim_list *claims)
{
    range_list memory = {0};
    bool ok = subject_list_agent_memory(&memory);
    for (size_t i = 0; ok && i < memory.count; i++) {
        ok = ARRAY_PUSH(claims, (struct region){memory.items[i], .kind = REGION_AGENT});
    }
    ARRAY_FREE(&memory);
    return ok;
}

static bool gather_claims(struct regions *regions, const struct heap_scan *scan, claim_list *claims,
                          struct error *err)
{
    /* At once, while the agent holds what it held when the map was read. */
    if (!claim_for_agent(claims)) {
        return error_no_memory(err);
    }
    regions->has_survey =
        scan->is_done && allocator_active()->survey(scan, &regions->maps, &regions->survey,
                                                    &regions->survey_failure);
    for (size_t i = 0; regions->has_survey && i < regions->survey.areas.count; i++) {
        const struct heap_area *area = &regions->survey.areas.items[i];
        if (!ARRAY_PUSH(claims, (struct region){area->range, REGION_HEAP, .arena = area->arena})) {
            return error_no_memory(err);
        }
    }
    if (!threads_read(&regions->threads, err) || !claim_stacks(regions, claims, err)) {
        return false;
    }
    ARRAY_SORT(claims, array_compare_keys);
    return true;
}

static struct region describe(const struct regions *regions, const struct mapping *mapping)
{
    struct region region = {{mapping->start, mapping->end}, REGION_FILE, .mapping = mapping};
    const struct mapping *agent = maps_find(&regions->maps, subject_get().agent_code);
    if (strcmp(mapping->path, "[stack]") == 0) {
        region.kind = REGION_STACK;
        region.thread = regions->threads.list.count > 0 &&
                                regions->threads.list.items[0].tid == regions->threads.pid
                            ? &regions->threads.list.items[0]
                            : NULL;
    } else if (mapping_is_anonymous(mapping)) {
        region.kind = REGION_ANONYMOUS;
    } else if (agent != NULL && mapping->inode == agent->inode &&
               strcmp(mapping->path, agent->path) == 0) {
        region.kind = REGION_AGENT;
    } else if (mapping_is_shared_memory(mapping)) {
        region.kind = REGION_SHARED;
    }
    return region;
}

static bool cut(struct regions *regions, struct residency *residency, struct region *rest,
                struct region part, uint64_t end)
{
    part.range = (struct range){rest->range.start, min_u64(end, rest->range.end)};
    if (part.range.start >= part.range.end) {
        return true;
    }
    part.mapping = rest->mapping;
    part.rss_bytes = residency_count_bytes(residency, part.range);
    rest->range.start = part.range.end;
    return ARRAY_PUSH(&regions->list, part);
}

static bool divide(struct regions *regions, const claim_list *claims, struct residency *residency)
{
    size_t first = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < regions->maps.list.count; i++) {
        struct region rest = describe(regions, &regions->maps.list.items[i]);
        while (first < claims->count && claims->items[first].range.end <= rest.range.start) {
            first++;
        }
        /* A stack inside a heap block starts later than the heap, and so stays heap. */
        for (size_t next = first; ok && rest.kind == REGION_ANONYMOUS && next < claims->count &&
                                  claims->items[next].range.start < rest.range.end;
             next++) {
            ok = cut(regions, residency, &rest, rest, claims->items[next].range.start) &&
                 cut(regions, residency, &rest, claims->items[next], claims->items[next].range.end);
        }
        ok = ok && cut(regions, residency, &rest, rest, rest.range.end);
    }
    return ok;
}

static bool divide_if_sure(struct regions *regions, const claim_list *claims)
{
    struct residency residency;
    residency_open(&residency, &regions->maps);
    bool ok = divide(regions, claims, &residency);
    uint64_t rss_bytes = 0;
    for (size_t i = 0; i < regions->list.count; i++) {
        rss_bytes += regions->list.items[i].rss_bytes;
    }
    if (ok && !regions->lacks_rss && !residency_is_sure(&residency, rss_bytes)) {
        regions->list.count = 0;
        regions->has_survey = error_set(&regions->survey_failure, ERROR_UNSUPPORTED,
                                        "the process may not ask the kernel which parts of a "
                                        "mapping are resident");
        ok = divide(regions, &(claim_list){0}, &residency);
    }
    residency_close(&residency);
    return ok;
}

bool regions_read(struct regions *regions, struct error *err)
{
    /* The free lists first, since they may take seconds, and all the rest must be of one moment. */
    const struct allocator *allocator = allocator_active();
    struct heap_scan scan = {.for_survey = true};
    if (allocator->survey != NULL) {
        allocator_scan(allocator, &scan, UINT64_MAX, &regions->survey_failure);
    } else {
        allocator_unsupported(allocator, "find the memory of", &regions->survey_failure);
    }
    claim_list claims = {0};
    regions->lacks_rss = subject_get().folder == NULL;
    bool ok = subject_read_maps(&regions->maps, "smaps", err) &&
              gather_claims(regions, &scan, &claims, err) &&
              (divide_if_sure(regions, &claims) || error_no_memory(err));
    allocator_end_scan(allocator, &scan);
    ARRAY_FREE(&claims);
    return ok;
}
