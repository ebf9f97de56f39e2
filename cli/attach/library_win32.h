/* The agent that goes with this program. */
#pragma once

#include "common/error.h"

/* Beside the program, and nowhere else. */
bool library_find_dll(char path[PATH_MAX], struct error *err);
