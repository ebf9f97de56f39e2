#include <string.h>

#include "agent/allocators/jemalloc/call_sites.h"

enum {
    MOV_EDI = 0xbf,
    CALL = 0xe8,
    OPERAND_BYTES = 4,
    MOST_DISTANCE = 256 /* from the argument to the call */
};

static const unsigned char lea_rdi[] = {0x48, 0x8d, 0x3d};

static int32_t operand_at(const struct loaded_piece *code, size_t at)
{
    int32_t operand = 0;
    memcpy(&operand, code->bytes + at, sizeof operand);
    return operand;
}

static uint64_t relative_at(const struct loaded_piece *code, size_t at)
{
    return code->address + at + OPERAND_BYTES + (uint64_t)(int64_t)operand_at(code, at);
}

/* A byte that only looks like a call seldom leads into the code. */
static uint64_t find_callee(const struct loaded_piece *code, size_t from)
{
    for (size_t at = from; at < from + MOST_DISTANCE && at + 1 + OPERAND_BYTES <= code->size;
         at++) {
        if (code->bytes[at] == CALL && range_holds(code->segment, relative_at(code, at + 1))) {
            return relative_at(code, at + 1);
        }
    }
    return 0;
}

bool call_sites_next(const struct loaded_piece *code, struct range constants, size_t *at,
                     struct call_site *site)
{
    for (size_t i = *at; i < code->own_size && i + sizeof lea_rdi + OPERAND_BYTES <= code->size;
         i++) {
        size_t operand = i + 1;
        if (code->bytes[i] == MOV_EDI) {
            site->argument = (uint32_t)operand_at(code, operand);
        } else if (memcmp(code->bytes + i, lea_rdi, sizeof lea_rdi) == 0) {
            operand = i + sizeof lea_rdi;
            site->argument = relative_at(code, operand);
        } else {
            continue;
        }
        if (range_holds(constants, site->argument)) {
            site->callee = find_callee(code, operand + OPERAND_BYTES);
            *at = i + 1;
            return true;
        }
    }
    return false;
}
