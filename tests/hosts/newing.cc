/* Allocates with each form of new, keeping one block of each size and deleting one. */
#include <cstdint>
#include <new>

#include "tests/hosts/profiled/steps.h"

template <size_t size> struct Plain {
    char bytes[size];
};

struct alignas(128) Aligned {
    char bytes[1280];
};

template <typename Type> static Type *kept(Type *block)
{
    return static_cast<Type *>(host_keep(block));
}

static void forms()
{
    for (volatile int round = 0; round < 2; round = round + 1) {
        auto *one = kept(new Plain<1001>);
        auto *many = kept(new char[1002]);
        auto *quiet = kept(new (std::nothrow) Plain<1003>);
        auto *aligned = kept(new Aligned);
        auto *many_aligned = kept(new (std::nothrow) Aligned[2]);
        if (round == 1) {
            delete one;
            delete[] many;
            delete quiet;
            delete aligned;
            delete[] many_aligned;
        }
    }
}

static void too_much()
{
    volatile size_t size = SIZE_MAX / 4;
    bool caught = false;
    try {
        host_keep(new char[size]);
    } catch (const std::bad_alloc &) {
        caught = true;
    }
    CHECK(caught);
}

int main()
{
    static const struct step steps[] = {STEP(forms), STEP(too_much)};
    return SERVE(steps);
}
