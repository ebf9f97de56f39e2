/* The page of analyze --html: a treemap of the owners, and sortable tables. */
#pragma once

#include "common/sink.h"
#include "protocol/json.h"

bool heap_page_write(const json_t *result, struct sink sink, struct error *err);
