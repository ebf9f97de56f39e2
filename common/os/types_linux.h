/* The system's types that shared headers hold by value. The Makefile names it SYSTEM_TYPES. */
#pragma once

#include <link.h>
#include <pthread.h>

#include "common/os/tracee.h"

typedef ElfW(Phdr) module_header;
