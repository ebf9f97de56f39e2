/* The event that spans a profile, made from the events of its start and its stop. */
#pragma once

#include "agent/history/events.h"
#include "protocol/json.h"

void profile_event_begin(const struct event *start, const json_t *result);
void profile_event_end(const struct event *stop, const json_t *result);
