/* The events that an application adds through hpcmd.h. Any thread may call in. */
#pragma once

#include "agent/hpcmd.h"
#include "common/error.h"

bool application_add_event(const char *name, double duration_ms, const struct hpcmd_value *values,
                           size_t count, struct error *err);
