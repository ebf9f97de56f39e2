#pragma once

#include "cli/client/process.h"

/* Appends the name of its program's file as printable text, if we may know it. */
void process_append_name(const struct process *process, struct buffer *out);
