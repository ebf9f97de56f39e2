/* The registers of a thread that ptrace has stopped. Each architecture has a file that defines
 * this. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>
#include <ucontext.h>

/* What a call returns inside the kernel while it may yet be run again. No header has them. */
enum {
    KERNEL_ERESTARTSYS = 512,
    KERNEL_ERESTARTNOHAND = 514,
    KERNEL_ERESTART_RESTARTBLOCK = 516
};

struct cpu_registers {
    struct user_regs_struct general;
    /* For an architecture that keeps these apart from the others; see tracee_settle(). */
    uint64_t thread_pointer;
    long call;
    uint64_t first_argument;
};

/* Bytes below the stack pointer that a function may still be using. */
extern const uint64_t cpu_red_zone_bytes;
/* The registers that a function preserves for its caller: a bit for each DWARF number. */
extern const uint32_t cpu_preserved_registers;
/* The DWARF number of the stack pointer. */
extern const uint32_t cpu_sp_register;
/* Which frame libunwind calls a signal frame: the signal return, or else the one interrupted. */
extern const bool cpu_signal_return_is_flagged;

/* These set errno on failure. */
bool cpu_get(pid_t tid, struct cpu_registers *registers);
bool cpu_set(pid_t tid, const struct cpu_registers *registers);
/* The vector registers, in which compilers also carry pointers. Returns the bytes stored. */
size_t cpu_get_vectors(pid_t tid, void *out, size_t capacity);

uint64_t cpu_pc(const struct cpu_registers *registers);
uint64_t cpu_sp(const struct cpu_registers *registers);
uint64_t cpu_thread_pointer(const struct cpu_registers *registers);
/* The system call that the thread is in, or -1: at a system call's stop, or after tracee_settle().
 */
long cpu_syscall(const struct cpu_registers *registers);

/* A ptrace stop makes epoll_wait() and a few others fail with EINTR. This has the kernel run the
 * call again unless a signal handler runs first. True if the registers changed. */
bool cpu_hide_interruption(struct cpu_registers *registers);

void cpu_to_context(const struct cpu_registers *registers, ucontext_t *context);
void cpu_from_context(struct cpu_registers *registers, const ucontext_t *context);
void cpu_set_position(struct cpu_registers *registers, uint64_t pc, uint64_t sp);
/* Those of a system call. */
void cpu_set_arguments(struct cpu_registers *registers, const uint64_t arguments[6]);

/* A system call without libc. Returns -errno on failure. */
long cpu_raw_syscall(long number, const long arguments[6]);
