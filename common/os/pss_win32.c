#include "common/os/pss.h"

#include "common/units.h"

/* Windows counts no more than seven sharers of a page. */
uint64_t pss_read(const char *folder, uint64_t rss_bytes)
{
    (void)folder;
    (void)rss_bytes;
    return FIGURE_UNKNOWN;
}
