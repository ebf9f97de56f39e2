/* hpcmd -l */
#pragma once

#include "common/error.h"

bool list_listening(bool as_json, struct error *err);
/* Every process that we could attach to, largest first. */
bool list_candidates(bool as_json, struct error *err);
