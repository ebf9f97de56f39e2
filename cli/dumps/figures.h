/* A dump has no fields for figures about itself, so they travel as notes: "figure: KEY=NUMBER". */
#pragma once

#include "protocol/json.h"

/* Turns those of the result's notes into members, and adds `coverage` if the dump tells it. */
void figures_take_from_notes(json_t *result);
