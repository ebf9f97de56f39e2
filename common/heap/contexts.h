/* The `context` pointers of the application's commands. Of the agent's globals only these are
 * roots. They follow a mark, by which they are found in any copy of the agent without a symbol.
 */
#pragma once

#include "common/heap/peek.h"

#define CONTEXTS_MARK UINT64_C(0xc0de6870636d6443)
#define CONTEXTS_ROOT_NAME "contexts of registered commands"

enum {
    MAX_CONTEXTS = 64
};

struct contexts {
    uint64_t mark;
    void *pointers[MAX_CONTEXTS];
};

/* Where the pointers are in this part of an agent's data, which starts at a word; else empty. */
static inline struct range contexts_find(struct range data)
{
    for (uint64_t at = data.start; at + sizeof(struct contexts) <= data.end; at += sizeof at) {
        if (peek_word(at) == CONTEXTS_MARK) {
            return (struct range){at + sizeof at, at + sizeof(struct contexts)};
        }
    }
    return (struct range){0};
}
