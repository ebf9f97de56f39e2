/* What a frame's registers were, as far as unwinding can tell: the stack pointer, and those that a
 * function must preserve for its caller. They go by their DWARF numbers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    REGISTERS_NUMBERS = 32,
    REGISTERS_MAX_KNOWN = 11 /* x19 to x29 of aarch64 */
};

struct frame_registers {
    uint64_t sp;                          /* 0 if it is not known */
    uint32_t known;                       /* a bit for each number */
    uint64_t values[REGISTERS_MAX_KNOWN]; /* of the known ones, by ascending number */
};

static inline unsigned registers_count(uint32_t numbers)
{
    return (unsigned)__builtin_popcount(numbers);
}

/* Add them by ascending number. */
static inline void registers_add(struct frame_registers *registers, unsigned number, uint64_t value)
{
    registers->values[registers_count(registers->known)] = value;
    registers->known |= UINT32_C(1) << number;
}

/* False if it is not known. The stack pointer is not among these. */
static inline bool registers_get(const struct frame_registers *registers, unsigned number,
                                 uint64_t *value)
{
    if (number >= REGISTERS_NUMBERS || (registers->known >> number & 1) == 0) {
        return false;
    }
    *value = registers->values[registers_count(registers->known & ((UINT32_C(1) << number) - 1))];
    return true;
}
