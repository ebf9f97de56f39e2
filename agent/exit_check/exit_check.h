/* The agent under "hpcmd run --leak-check": it tells hpcmd of each process that starts, and checks
 * each as it ends. Without that command's variable in the environment, nothing here does anything.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* As the library loads. True if the process is to be checked. `adopt` is as for check_prepare(). */
bool exit_check_start(void (*adopt)(void));

/* Around an exec; safe after vfork(). `path` is the address of the program's name, or 0. */
void exit_check_before_exec(uint64_t path);
void exit_check_after_exec(void);
