/* The steps of starting and stopping that are the same on every platform. For the life cycle, under
 * its lock. */
#pragma once

#include "common/error.h"
#include "protocol/attach.h"

/* Once, before anything uses jansson or libuv. */
void startup_prepare_libraries(void);
/* Applies `options`, and calls `start_threads` even if one is bad. `err` gets the first failure or
 * warning. */
bool startup_with_options(const char *options,
                          bool (*start_threads)(struct error *warning, struct error *err),
                          struct error *err);
/* To the log, or else to the host's standard error. */
void startup_report_bad_option(const struct error *err);
void startup_refuse_attach(struct attach_request *request, const struct error *err);
/* Says that a thread did not end when the agent was stopped, and returns false. */
bool startup_fail_left_behind(struct error *err);
