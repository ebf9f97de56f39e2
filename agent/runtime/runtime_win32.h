/* The DLL's own runtime; the rest of it is reached through the linker. */
#pragma once

/* Where GetLastError() keeps the calling thread's value. */
int *runtime_last_error(void);
