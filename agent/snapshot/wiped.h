/* Carries memory that is marked MADV_WIPEONFORK into a snapshot, where it would show zeros. */
#pragma once

#include "common/heap/image.h"
#include "common/heap/pages.h"

/* Starts zeroed. */
struct wiped {
    ARRAY(struct wiped_mapping {
        struct range range;
        uint64_t resident_bytes;
        uint64_t copied_end; /* what lies above this was left out */
    }) mappings;
    /* The copied pages, and the address of each. */
    char *store;
    uint64_t *addresses;
    size_t count;
    size_t capacity;
    bool is_open;
    struct pages pages;
    struct peek_pipe pipe;
};

/* In the host, before the pause. Call wiped_free() whatever the result. */
bool wiped_prepare(struct wiped *wiped, const struct maps *smaps, struct error *err);
/* While the threads are held. It copies at most 16 MiB, and cannot fault. */
void wiped_copy(struct wiped *wiped);
/* In the snapshot. What was left out is listed in `image`. */
bool wiped_put_back(const struct wiped *wiped, struct image *image, struct error *err);
void wiped_free(struct wiped *wiped);
