/* What tests need of the processor. Some tests compile hosts themselves, so no flag chooses. */
#pragma once

#ifdef __aarch64__
#include "tests/hosts/machine_aarch64.h"
#else
#include "tests/hosts/machine_x86_64.h"
#endif

/* Both files have:
 *
 *   machine_clear_registers()  of those that a call may change
 *   machine_hold_inverse()     keeps the inverse of a word in a register, says so, and sleeps
 *   machine_raw_call()         a system call that libc does not see
 *   machine_pc()               of a signal handler's context
 *   machine_is_behind_call()   whether a system call has just returned there
 *   machine_float_mode()       and machine_set_float_mode()
 *   MACHINE_PRESERVED          the callee-saved registers: a bit for each DWARF number
 *   MACHINE_KNOWN_FRAMES       see pointing.c
 *   MACHINE_ODD_FRAMES         see stacking.c
 */
