/* Allocates known amounts at known lines. It answers "allocate" with those lines, as JSON. */
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define SITE __attribute__((noipa))

static int inner_line;
static int outer_line;
static void *tables[100];

/* Keeps the compiler from removing a block. */
static void *keep(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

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
        free(keep(malloc(5000)));
    }
}

SITE void map_region(void)
{
    keep(mmap(nullptr, 1 << 21, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

__attribute__((always_inline)) static inline void inner(void)
{
    inner_line = __LINE__, keep(malloc(300000));
}

SITE void outer(void)
{
    outer_line = __LINE__, inner();
}

/* A test gives this one another name. */
SITE void renamed(void)
{
    keep(malloc(400000));
}

void rust_legacy(void) __asm__("_ZN5store5cache4fill17h0123456789abcdefE");
SITE void rust_legacy(void)
{
    keep(malloc(7001));
}

void rust_v0(void) __asm__("_RNvNtCs1234_5store5index4grow");
SITE void rust_v0(void)
{
    keep(malloc(7002));
}
}

namespace shop
{
struct Basket {
    std::vector<int64_t> items;
    SITE void fill(int count)
    {
        items.resize(count);
        keep(items.data());
    }
};

SITE void make_label(size_t size)
{
    keep(new char[size]);
}
} // namespace shop

int main()
{
    static shop::Basket basket;
    /* Without buffers, stdio allocates nothing. */
    setvbuf(stdin, nullptr, _IONBF, 0);
    setvbuf(stdout, nullptr, _IONBF, 0);
    printf("ready\n");
    for (char line[64]; fgets(line, sizeof line, stdin) != nullptr;) {
        if (strcmp(line, "allocate\n") == 0) {
            keep_tables();
            churn();
            map_region();
            outer();
            renamed();
            rust_legacy();
            rust_v0();
            basket.fill(25000);
            shop::make_label(7003);
        } else if (strcmp(line, "unload\n") == 0) {
            dlclose(dlopen("./plugin.so", RTLD_NOW));
        } else {
            free_half_the_tables();
            outer();
        }
        printf("{\"inner\": %d, \"outer\": %d}\n", inner_line, outer_line);
    }
    return 0;
}
