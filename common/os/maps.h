/* A process's memory map. */
#pragma once

#include <stdint.h>

#include "common/array.h"
#include "common/buffer.h"

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t inode;
    const char *path; /* "" if anonymous */
    bool readable;
    bool writable;
    bool executable;
    bool shared;
    bool committed; /* only on Windows */
    /* Only from smaps. */
    uint64_t rss_bytes;
    uint64_t pss_bytes;
    uint64_t anonymous_bytes;
    uint64_t swap_bytes;
    uint64_t shared_bytes;  /* of `rss_bytes`: other processes map these pages too */
    uint64_t huge_bytes;    /* of `rss_bytes`: in transparent huge pages */
    uint64_t hugetlb_bytes; /* resident, yet no part of `rss_bytes` */
    bool is_hugetlb;
    bool is_locked;
    bool is_unreserved;    /* MAP_NORESERVE */
    bool is_unforked;      /* MADV_DONTFORK */
    bool is_wiped_on_fork; /* MADV_WIPEONFORK */
};

struct maps {
    ARRAY(struct mapping) list; /* by address */
    struct buffer text;
};

/* `file` is "maps" or "smaps" in a process's `folder`. Call maps_free() whatever the result. */
bool maps_read(struct maps *maps, const char *folder, const char *file, struct error *err);
void maps_free(struct maps *maps);

/* NULL if nothing is mapped there. */
const struct mapping *maps_find(const struct maps *maps, uint64_t address);
/* True if the range is mapped without a gap, whatever its protection. */
bool maps_cover(const struct maps *maps, uint64_t start, uint64_t size);
/* Private memory that no file backs and that is not the kernel's own, such as [vdso]. */
bool mapping_is_anonymous(const struct mapping *mapping);
/* Memory that processes share and that no disk file backs. */
bool mapping_is_shared_memory(const struct mapping *mapping);
/* False for what may be a device's, where a load may act on the device. Linux only. */
bool mapping_is_plain_memory(const struct mapping *mapping);
