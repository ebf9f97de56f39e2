/* A file that is written directly has the same bytes as any other. */
#include "cli/files/direct.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/array.h"
#include "common/units.h"
#include "tests/support/harness.h"

#define FILE_BYTES (64 * MIB)

/* Where the test's folder is on another kind of file system, it says so and returns NULL. */
static struct direct *open_direct(struct output *output)
{
    struct error err;
    ck_assert(output_open(output, "out", 0, true, &err));
    struct direct *direct = direct_new(output);
    const char *kind = shell("stat -f -c %%T .").out;
    bool suits = strcmp(kind, "ext2/ext3\n") == 0 || strcmp(kind, "xfs\n") == 0;
    ck_assert_int_eq(direct != NULL, suits);
    if (!suits) {
        fprintf(stderr, "direct writes are NOT TESTED on a file system of the kind %s", kind);
    }
    return direct;
}

static char *make_data(void)
{
    uint64_t *words = malloc(FILE_BYTES);
    for (size_t i = 0; i < FILE_BYTES / sizeof *words; i++) {
        words[i] = (i + 1) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return (char *)words;
}

/* A hole's bytes become zeros in `data` too. */
static bool write_range(struct direct *direct, char *data, size_t at, size_t end, int holes_in_100,
                        struct error *err)
{
    unsigned seed = (unsigned)holes_in_100;
    struct sink sink = direct_sink(direct);
    for (size_t size = 0; at < end; at += size) {
        size = min_u64(1 + (size_t)rand_r(&seed) % MIB, end - at);
        bool is_hole = rand_r(&seed) % 100 < holes_in_100;
        if (is_hole) {
            memset(data + at, 0, size);
        }
        if (!(is_hole ? sink_zeros(&sink, size, err)
                      : sink.write(sink.context, data + at, size, err))) {
            return false;
        }
    }
    return true;
}

/* Returns how many bytes of the file's second half were in the page cache. */
static size_t commit_and_compare(struct output *output, struct direct *direct, const char *data)
{
    struct error err;
    ck_assert_msg(direct_finish(direct, &err) && output_commit(output, &err), "%s", err.message);
    direct_free(direct);
    output_close(output);
    ck_assert_uint_eq(output->bytes, FILE_BYTES);
    int fd = open("out", O_RDONLY);
    ck_assert_int_eq(lseek(fd, 0, SEEK_END), FILE_BYTES);
    char *file = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
    static unsigned char is_cached[FILE_BYTES / 4096];
    ck_assert_int_eq(mincore(file, FILE_BYTES, is_cached), 0);
    size_t cached_bytes = 0;
    for (size_t i = FILE_BYTES / 2 / getpagesize(); i < FILE_BYTES / getpagesize(); i++) {
        cached_bytes += (is_cached[i] & 1) != 0 ? (size_t)getpagesize() : 0;
    }
    ck_assert(memcmp(file, data, FILE_BYTES) == 0);
    return cached_bytes;
}

START_TEST(data_and_holes_of_any_size_read_back)
{
    static const int holes_in_100[] = {0, 8, 50};
    char *data = make_data();
    for (size_t i = 0; i < COUNT_OF(holes_in_100); i++) {
        struct output output;
        struct error err;
        struct direct *direct = open_direct(&output);
        if (direct == NULL) {
            break;
        }
        ck_assert(write_range(direct, data, 0, FILE_BYTES, holes_in_100[i], &err));
        size_t cached_bytes = commit_and_compare(&output, direct, data);
        ck_assert(holes_in_100[i] > 0 || cached_bytes == 0);
    }
    free(data);
}

static void limit_files(rlim_t bytes)
{
    signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, RLIM_INFINITY}), 0);
}

START_TEST(a_failed_write_is_reported_even_if_it_is_the_last)
{
    static const size_t limits[] = {30 * MIB, FILE_BYTES - MIB};
    char *data = make_data();
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct output output;
        struct error err;
        struct direct *direct = open_direct(&output);
        if (direct == NULL) {
            break;
        }
        limit_files(limits[i]);
        ck_assert(!write_range(direct, data, 0, FILE_BYTES, 0, &err) ||
                  !direct_finish(direct, &err));
        assert_contains(err.message, "cannot write out: File too large");
        direct_free(direct);
        output_close(&output);
        ck_assert_str_eq(shell("ls -A").out, "");
    }
    free(data);
}

START_TEST(a_part_whose_direct_write_has_failed_is_written_again)
{
    char *data = make_data();
    struct output output;
    struct error err;
    struct direct *direct = open_direct(&output);
    if (direct != NULL) {
        limit_files(17 * MIB);
        ck_assert(write_range(direct, data, 0, 21 * MIB, 0, &err));
        eventually(lseek(open(text("/proc/self/fd/%d", output.fd), O_RDONLY), 0, SEEK_END) ==
                   17 * MIB);
        limit_files(RLIM_INFINITY);
        ck_assert(write_range(direct, data, 21 * MIB, FILE_BYTES, 0, &err));
        commit_and_compare(&output, direct, data);
    }
    free(data);
}

int main(void)
{
    return RUN_TESTS(data_and_holes_of_any_size_read_back,
                     a_failed_write_is_reported_even_if_it_is_the_last,
                     a_part_whose_direct_write_has_failed_is_written_again);
}
