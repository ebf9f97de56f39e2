/* Enough for tests/hosts/machine.h to compile. No host here has a signal handler. */
#pragma once

enum {
    REG_RIP
};

typedef struct {
    struct {
        long long gregs[1];
    } uc_mcontext;
} ucontext_t;
