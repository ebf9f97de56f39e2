/* How much thread-local data each thread of this process has. */
#pragma once

#include <stddef.h>

/* Once, on a thread of the host: adds it up for the modules that are loaded. */
void tls_measure(void);
size_t tls_module_bytes(void);
