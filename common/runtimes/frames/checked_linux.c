#include "common/runtimes/frames/checked.h"

enum {
    ADDRESS_BITS = 56
};

void checked_forget(struct lasting_pages *lasting, struct range range)
{
    struct range pages = {range.start >> CHECKED_PAGE_SHIFT, range.end >> CHECKED_PAGE_SHIFT};
    bool is_large = pages.end - pages.start > COUNT_OF(lasting->pages);
    for (size_t i = 0; i < (is_large ? COUNT_OF(lasting->pages) : pages.end - pages.start); i++) {
        _Atomic uint64_t *place =
            is_large ? &lasting->pages[i] : checked_place(lasting, pages.start + i);
        if (range_holds(pages, atomic_load_explicit(place, memory_order_relaxed))) {
            atomic_store_explicit(place, 0, memory_order_relaxed);
        }
    }
}

/* A lasting page is noted nowhere else, so that checked_forget() takes effect at once. */
static bool probe_page(struct checked *memory, uint64_t page)
{
    if (memory->lasting != NULL) {
        _Atomic uint64_t *place = checked_place(memory->lasting, page);
        if (*place != page) {
            if (!peek_is_readable(page << CHECKED_PAGE_SHIFT)) {
                return false;
            }
            *place = page;
        }
        return true;
    }
    /* The runtimes' regions are aligned alike, so the low bits alone would collide. */
    uint64_t *known = &memory->pages[(page * 0x9e3779b97f4a7c15U >> 32) % CHECKED_PAGES];
    if (*known != page && !peek_is_readable(page << CHECKED_PAGE_SHIFT)) {
        return false;
    }
    *known = page;
    return true;
}

bool checked_probe(struct checked *memory, uint64_t address, size_t size)
{
    uint64_t page = address >> CHECKED_PAGE_SHIFT;
    bool ok = page != 0 && address >> ADDRESS_BITS == 0 && size <= PEEK_VIEW_BYTES;
    for (; ok && page << CHECKED_PAGE_SHIFT < address + size; page++) {
        ok = probe_page(memory, page);
    }
    return ok;
}

struct range checked_export(const struct dynamic *tables, const char *name)
{
    ElfW(Sym) symbol;
    if (!dynamic_copy(tables, &symbol, dynamic_find(tables, name), sizeof symbol)) {
        return (struct range){0};
    }
    uint64_t start = tables->bias + symbol.st_value;
    return (struct range){start, start + symbol.st_size};
}
