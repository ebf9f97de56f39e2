/* The findings of a whole service, from those of its processes. */
#pragma once

#include "cli/service/roster.h"

/* Adds `findings` to `result`. The roster must be measured, with `copied_bytes`. */
bool service_findings_put(const struct roster *roster, json_t *result, struct error *err);
