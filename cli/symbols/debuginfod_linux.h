/* Debug files from the servers that DEBUGINFOD_URLS names, through elfutils' client. */
#pragma once

/* Returns a descriptor of the file in the client's cache. It is -1 if no server has the file, the
 * variable is not set, or libdebuginfod is not installed. */
int debuginfod_fetch(const char *build_id);
