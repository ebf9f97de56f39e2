/* Holds back requests to end the program, such as Ctrl-C. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void interrupt_hold(void);
/* True if one has come, or comes within the time, which is under a second. */
bool interrupt_take(uint64_t within_ms);
void interrupt_release(void);
