/* Allocates known amounts at known lines. It answers "allocate" with those lines, as JSON. */
#include <dlfcn.h>
#include <sys/mman.h>

#include <vector>

#include "tests/hosts/host.h"

#define SITE __attribute__((noipa))

static int inner_line;
static int outer_line;
static void *tables[100];

extern "C" {
SITE void keep_tables(void)
{
#pragma GCC unroll 4
    for (void *&table : tables) {
        table = malloc(10000);
    }
}

SITE void free_half_the_tables(void)
{
    for (int i = 0; i < 50; i++) {
        free(tables[i]);
    }
}

SITE void churn(void)
{
    for (int i = 0; i < 1000; i++) {
        free(host_keep(malloc(5000)));
    }
}

SITE void map_region(void)
{
    host_keep(mmap(nullptr, 1 << 21, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

__attribute__((always_inline)) static inline void inner(void)
{
    inner_line = __LINE__, host_keep(malloc(300000));
}

SITE void outer(void)
{
    outer_line = __LINE__, inner();
}

/* A test gives this one another name. */
SITE void renamed(void)
{
    host_keep(malloc(400000));
}

void rust_legacy(void) __asm__("_ZN5store5cache4fill17h0123456789abcdefE");
SITE void rust_legacy(void)
{
    host_keep(malloc(7001));
}

void rust_v0(void) __asm__("_RNvNtCs1234_5store5index4grow");
SITE void rust_v0(void)
{
    host_keep(malloc(7002));
}
}

namespace shop
{
struct Basket {
    std::vector<long> items;
    SITE void fill(int count)
    {
        items.resize(count);
        host_keep(items.data());
    }
};

SITE void make_label(size_t size)
{
    host_keep(new char[size]);
}
} // namespace shop

int main()
{
    static shop::Basket basket;
    host_say("ready");
    for (const char *line = host_listen(); line != nullptr; line = host_listen()) {
        if (strcmp(line, "allocate") == 0) {
            keep_tables();
            churn();
            map_region();
            outer();
            renamed();
            rust_legacy();
            rust_v0();
            basket.fill(25000);
            shop::make_label(7003);
        } else if (strcmp(line, "unload") == 0) {
            dlclose(dlopen("./plugin.so", RTLD_NOW));
        } else {
            free_half_the_tables();
            outer();
        }
        host_say("{\"inner\": %d, \"outer\": %d}", inner_line, outer_line);
    }
    return 0;
}
