/* Which memory a walker may read when it follows a word that may be anything. */
#include "common/allocators/probe.h"
#include "tests/support/harness.h"

START_TEST(devices_and_shared_files_are_never_read)
{
    static const struct {
        const char *path;
        bool shared;
        bool writable;
        int most; /* the highest need that it meets, or -1 */
    } cases[] = {{"", false, true, PROBE_WRITABLE},
                 {"/usr/bin/program", false, false, PROBE_PRIVATE},
                 {"/dev/zero", false, true, PROBE_WRITABLE},
                 {"/dev/shm/arena", true, true, PROBE_READABLE},
                 {"/dev/uio0", true, true, -1},
                 {"/dev/uio0", false, true, -1},
                 {"/sys/devices/pci0000:00/0000:00:01.0/resource0", true, true, -1},
                 {"[vvar]", false, false, -1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct image image = {0};
        struct mapping before = {
            .start = 4096, .end = 8192, .path = "", .readable = true, .writable = true};
        struct mapping mapping = {.start = 8192,
                                  .end = 16384,
                                  .path = cases[i].path,
                                  .readable = true,
                                  .writable = cases[i].writable,
                                  .shared = cases[i].shared};
        ck_assert(ARRAY_PUSH(&image.maps.list, before) && ARRAY_PUSH(&image.maps.list, mapping));
        for (int need = PROBE_READABLE; need <= PROBE_WRITABLE; need++) {
            ck_assert_msg(probe_has_memory(&image, 8184, 16, need) == (need <= cases[i].most),
                          "%s, need %d", cases[i].path, need);
            ck_assert(!probe_has_memory(&image, 16376, 16, need));
        }
        ARRAY_FREE(&image.maps.list);
    }
}
END_TEST

int main(void)
{
    return RUN_TESTS(devices_and_shared_files_are_never_read);
}
