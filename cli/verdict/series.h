/* The samples between two looks: `samples[]`, each with `time_ms` since the first look. */
#pragma once

#include "protocol/json.h"

/* Adds a reply to `sample`. */
void series_add(json_t *samples, const json_t *reply, uint64_t time_ms);
/* The most by which the figure has fallen from an earlier value; 0 if it is not known. */
uint64_t series_largest_fall(const json_t *samples, const char *key);
/* Whether RSS and swap together have risen in both halves of the span, at like rates. */
bool series_rises_steadily(const json_t *samples);
