/* A verdict as one page, to attach to a ticket. */
#pragma once

#include "cli/verdict/look.h"

bool verdict_page_check_name(const char *name, struct error *err);
bool verdict_page_write(const struct task *task, const struct look *look, struct error *err);
