/* build: -mbranch-protection=standard */
/* stacking.c with signed return addresses. It fails on a processor that signs none. */
#include "tests/hosts/stacking.c" /* NOLINT(bugprone-suspicious-include) */

__attribute__((constructor)) static void require_signatures(void)
{
    uint64_t plain = (uintptr_t)leaf;
    uint64_t changed = 0;
    /* One signature in 128 is all zeros. */
    for (int i = 0; i < 16; i++, plain += 4) {
        register uint64_t link __asm__("x30") = plain;
        __asm__ volatile("hint #25" : "+r"(link)); /* paciasp */
        changed |= link ^ plain;
    }
    CHECK(changed != 0);
}
