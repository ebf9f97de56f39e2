/* Points into its blocks at known offsets, and waits below two frames whose registers it knows.
 * After "ready" it says where `globals`, `marks` and its three blocks are, the stack pointers of
 * the inner and the outer frame, and MACHINE_PRESERVED.
 *
 * Register number N, of those that a function preserves, is marks + N in the inner frame and
 * marks + 32 + N in the outer. Only the last of the outer frame holds no address, but SECRET.
 * With the argument "guessed", a function without unwind tables lies between the two.
 */
#include <stdint.h>

#include "tests/hosts/host.h"
#include "tests/hosts/machine.h"

#define SECRET UINT64_C(0x5ec2e75ec2e75ec2)

struct call {
    uint64_t values[32];
    void (*function)(void);
    uint64_t sp;
};

/* Calls the function with those values in the registers, and stores the stack pointer. */
void call_with_registers(struct call *call);
void call_without_table(void (*function)(void));
__asm__(MACHINE_KNOWN_FRAMES);

static char marks[64];
static char *volatile globals[3];
static struct call inner;
static struct call outer;

static void wait_for_end(void)
{
    host_say("ready");
    host_say("%p %p %p %p %p %lx %lx %x", (void *)globals, (void *)marks, (void *)globals[0],
             (void *)(globals[1] - 24), (void *)(globals[2] - 99999), inner.sp, outer.sp,
             MACHINE_PRESERVED);
    while (host_listen() != NULL) {
    }
}

static void call_inner(void)
{
    call_with_registers(&inner);
    host_keep(NULL); /* so that this function keeps its frame */
}

static void call_inner_without_table(void)
{
    call_without_table(call_inner);
    host_keep(NULL);
}

int main(int count, char **arguments)
{
    char **holder = calloc(5, sizeof *holder);
    char *small = calloc(1, 72);
    char *large = calloc(1, 300000);
    holder[0] = small;
    holder[1] = small + 40;
    holder[3] = large + 299999;
    holder[4] = (char *)holder + 1;
    globals[0] = (char *)holder;
    globals[1] = small + 24;
    globals[2] = large + 99999;
    for (size_t i = 0; i < 32; i++) {
        inner.values[i] = (uintptr_t)&marks[i];
        outer.values[i] = (uintptr_t)&marks[32 + i];
    }
    outer.values[31 - __builtin_clz(MACHINE_PRESERVED)] = SECRET;
    inner.function = wait_for_end;
    outer.function =
        strcmp(arguments[count - 1], "guessed") == 0 ? call_inner_without_table : call_inner;
    call_with_registers(&outer);
    return 0;
}
