/* The modules of a running process, as far as can be told without asking it. */
#pragma once

#include "cli/client/process.h"
#include "common/heap/catalog.h"

/* Adds those whose files can be opened. Only their start, path and build id are set. */
void mapped_add_modules(const struct process *process, struct heap_catalog *catalog);
