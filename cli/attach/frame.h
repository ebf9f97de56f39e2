/* What an architecture contributes to an attach: calling conventions and signal frames. */
#pragma once

#include "common/buffer.h"
#include "common/os/cpu.h"

extern const unsigned frame_elf_machine;
/* Whether ptrace can set all of a thread's registers at the end of a system call. If not, some can
 * be set only at another stop, and a call's first argument only by making a call. */
extern const bool frame_is_settable_in_call;

enum {
    FRAME_CODE_BYTES = 8
};

/* All that a thread must get back. */
struct thread_state {
    struct cpu_registers registers;
    uint64_t signal_mask;
    size_t vector_bytes;
    _Alignas(64) uint8_t vectors[16384];
};

const char *frame_find_signal_return(const char *code, size_t size);
/* True if the thread was stopped in a system call that was waiting, and that will be run again. */
bool frame_is_in_wait(const struct cpu_registers *registers);
void frame_read_arguments(const struct cpu_registers *registers, uint64_t arguments[6]);
long frame_result(const struct cpu_registers *registers);
/* The system call that a signal interrupted or came at the end of; -1 if none, or in doubt. `code`
 * is what lies before and after the pc. */
long frame_interrupted_call(const struct cpu_registers *registers,
                            const uint8_t code[2 * FRAME_CODE_BYTES]);
/* What a signal interrupted, if `words`, which are from a stack, start with its frame. */
bool frame_read_interrupted(const uint64_t *words, size_t count, uint64_t signal_return,
                            struct cpu_registers *registers, uint64_t *signal_mask);
/* `status` is the thread's file in /proc. */
bool frame_has_shadow_stack(pid_t tid, const char *status);
/* False if they cannot be read, or are in a mode in which no function may be called. */
bool frame_save_vectors(pid_t tid, struct thread_state *state);

/* Builds a signal frame that ends below `top` and restores `state`; returns its address. */
uint64_t frame_build(const struct thread_state *state, uint64_t top, uint64_t signal_return,
                     struct buffer *bytes);
/* Registers for a call whose return goes through the frame at `frame`. */
struct cpu_registers frame_call(const struct thread_state *state, uint64_t frame,
                                uint64_t signal_return, uint64_t function,
                                const uint64_t arguments[6]);
bool frame_restore_vectors(pid_t tid, struct thread_state *state);

/* The rest makes system calls in a process without any function or code of ours; see deputy.h. */

/* Code that makes the system call which the registers name, and returns. NULL if there is none, or
 * if this architecture's frames are too large for a deputy. */
const char *frame_find_system_call(const char *code, size_t size);
/* Of the instruction with which that code begins. */
extern const uint64_t frame_system_call_bytes;
/* Changes `registers` so that they make a call at `code` and then go through the frame at `frame`.
 */
void frame_set_system_call(struct cpu_registers *registers, uint64_t code, uint64_t frame,
                           long number, const uint64_t arguments[6]);
/* Appends the smallest frame that sets `registers` and blocks all signals. */
void frame_append_bare(const struct cpu_registers *registers, uint64_t signal_return,
                       struct buffer *bytes);
extern const uint64_t frame_bare_bytes;
