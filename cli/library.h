/* The agent that goes with this program. */
#pragma once

#include <limits.h>

#include "common/error.h"

/* Beside the program, as in the build tree, or in ../lib, as installed. */
bool library_find(char path[PATH_MAX], struct error *err);
