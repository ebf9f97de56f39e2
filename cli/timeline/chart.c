#include "cli/render/page.h"
#include "cli/timeline/series.h"

static const unsigned char body[] = {
#include "cli/timeline/chart.html.inc"
};
static const unsigned char style[] = {
#include "cli/timeline/chart.css.inc"
};
static const unsigned char script[] = {
#include "cli/timeline/chart.js.inc"
};

bool chart_write(const json_t *clean, struct sink sink, struct error *err)
{
    return page_write(&(struct page){body, style, script}, clean, sink, err);
}
