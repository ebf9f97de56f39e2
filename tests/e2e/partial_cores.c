/* also: sanitized */
/* Cores that lack something, are damaged, or are of another kind of machine. */
#include <elf.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/support/cores.h"
#include "tests/support/results.h"

static struct host start(const char *program, const char *line)
{
    cores_allow();
    struct host host = host_start("%s", program);
    ck_assert_str_eq(host_ask(&host, line), "done");
    return host;
}

static const char *plain_core(const char *program)
{
    struct host host = start(program, "nothing");
    return core_by_kernel(&host);
}

static void assert_refused(const char *core, const char *words, const char *code, const char *why)
{
    struct outcome outcome = hpcmd("%s %s --json", core, words);
    ck_assert_msg(outcome.status == 1, "%d: %.1500s%.1500s", outcome.status, outcome.out,
                  outcome.err);
    assert_contains(outcome.out, text("\"%s\"", code));
    assert_contains(outcome.out, why);
}

static void assert_partial(const json_t *result, const char *why)
{
    ck_assert_msg(strcmp(json_get_text(result, "coverage"), "partial") == 0, "%s", shown(result));
    assert_contains(notes_of(result), why);
}

static const char *patched(const char *core, off_t offset, const void *bytes, size_t size)
{
    shell("cp %s patched", core);
    int fd = open("patched", O_WRONLY);
    ck_assert_int_eq(pwrite(fd, bytes, size, offset), size);
    close(fd);
    return "./patched";
}

START_TEST(leaks_that_excluded_memory_may_cause_are_not_passed_off_as_certain)
{
    struct host host = start(HOSTS "doomed", "exclude_roots");
    assert_contains(notes_of(core_ask(core_by_gcore(host.pid), "leaks")), "MADV_DONTDUMP");
    const char *core = core_by_kernel(&host);
    assert_partial(core_ask(core, "leaks"), "64.0 KiB");
    assert_partial(core_ask("analyze", "%s", core), "MADV_DONTDUMP");
    ck_assert_ptr_null(find_entry(core_ask(core, "diagnose"), "findings", "kind", "healthy"));
}
END_TEST

START_TEST(excluded_pages_inside_a_block_do_not_stop_the_walk)
{
    struct host host = start(HOSTS "doomed", "exclude_buffer");
    const char *cores[] = {core_by_gcore(host.pid), NULL};
    cores[1] = core_by_kernel(&host);
    for (size_t i = 0; i < 2; i++) {
        json_t *leaks = core_ask(cores[i], "leaks");
        assert_partial(leaks, "MADV_DONTDUMP");
        ck_assert_int_eq(figure(leaks, "leaked_blocks"), 10);
        core_ask(cores[i], "heap_dump /dev/null --contents");
    }
}
END_TEST

START_TEST(a_span_that_gcore_left_out_makes_the_totals_partial)
{
    struct host host =
        start("TCMALLOC_SKIP_SBRK=1 LD_PRELOAD=libtcmalloc_minimal.so.4 " HOSTS "doomed",
              "exclude_large");
    assert_partial(core_ask(core_by_gcore(host.pid), "heap_histogram"),
                   "some blocks of tcmalloc are not listed");
}
END_TEST

START_TEST(terabytes_that_were_never_written_are_passed_over)
{
    struct host host = start(HOSTS "doomed", "reserve");
    json_t *leaks = core_ask(core_by_kernel(&host), "leaks --timeout 20");
    ck_assert_int_eq(figure(leaks, "leaked_blocks"), 10);
    assert_partial(leaks, "TiB");
}
END_TEST

START_TEST(excluded_chunks_are_not_called_damage)
{
    struct host host = start(HOSTS "doomed", "exclude_chunks");
    assert_refused(core_by_gcore(host.pid), "leaks", "unsupported", "lacks");
    assert_refused(core_by_kernel(&host), "leaks", "unsupported", "lacks");
}
END_TEST

START_TEST(a_core_without_private_memory_still_has_its_map)
{
    struct host host = start(HOSTS "doomed", "nothing");
    shell("echo 0x10 >/proc/%d/coredump_filter", host.pid);
    const char *cores[] = {core_by_gcore(host.pid), NULL};
    cores[1] = core_by_kernel(&host);
    for (size_t i = 0; i < 2; i++) {
        assert_refused(cores[i], "leaks", "unsupported", "coredump_filter");
        assert_contains(shown(core_ask(cores[i], "maps")), "doomed");
    }
}
END_TEST

START_TEST(a_core_without_the_modules_headers_needs_the_users_word)
{
    struct host host = start(HOSTS "doomed", "nothing");
    shell("echo 0x3 >/proc/%d/coredump_filter", host.pid);
    const char *core = core_by_kernel(&host);
    assert_refused(core, "leaks", "unsupported", "--sysroot");
    json_t *holders = core_ask(core, "holders --sysroot /");
    ck_assert_int_eq(figure(named(holders, "holders", "kept"), "retained_bytes"), 100000);
}
END_TEST

START_TEST(a_core_that_is_cut_anywhere_says_so_and_is_never_called_damaged)
{
    const char *core = plain_core(HOSTS "doomed");
    struct stat file;
    stat(core, &file);
    const off_t sizes[] = {file.st_size - 8192,
                           file.st_size - 160000,
                           file.st_size - 220000,
                           file.st_size / 2,
                           200000,
                           30000,
                           3000,
                           100,
                           20};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        shell("head -c %lld %s >cut", (long long)sizes[i], core);
        const char *commands[] = {"leaks", "diagnose", "malloc_info", "threads"};
        for (size_t at = 0; at < sizeof commands / sizeof *commands; at++) {
            struct outcome outcome = hpcmd("./cut %s --json", commands[at]);
            ck_assert_int_le(outcome.status, 1);
            assert_contains(outcome.out, "cut short");
            ck_assert_msg(strstr(outcome.out, "corrupt_heap") == NULL &&
                              strstr(outcome.out, ":\"complete\"") == NULL,
                          "%s", outcome.out);
        }
    }
    shell("head -c 200000 %s >cut; zstd -qc %s | head -c -100 >cut.zst", core, core);
    ck_assert_int_eq(json_array_size(json_object_get(core_ask("./cut", "threads"), "threads")), 2);
    assert_contains(notes_of(core_ask("./cut.zst", "maps")), "cut short");
}
END_TEST

START_TEST(files_are_found_by_exe_and_sysroot_and_never_a_wrong_one)
{
    shell("mkdir gone && cp " HOSTS "doomed $(cc -print-file-name=libc.so.6) gone");
    const char *core = plain_core("LD_LIBRARY_PATH=gone gone/doomed");
    shell("mkdir -p \"root$PWD\" && mv gone \"root$PWD\" && mkdir gone && cp " HOSTS
          "idle gone/doomed");
    json_t *holders = core_ask(core, "holders");
    assert_partial(holders, "--exe FILE");
    assert_contains(notes_of(holders), "libc.so.6");
    ck_assert_ptr_null(find_entry(holders, "holders", "name", "kept"));
    ck_assert_int_eq(figure(core_ask(core, "leaks"), "leaked_blocks"), 10);

    named(core_ask(core, "holders --exe " HOSTS "doomed"), "holders", "kept");
    named(core_ask("analyze", "%s --exe " HOSTS "doomed", core), "holders", "kept");
    holders = core_ask(core, "holders --sysroot root");
    named(holders, "holders", "kept");
    ck_assert_str_eq(json_get_text(holders, "coverage"), "complete");
    assert_contains(hpcmd("%s threads --sysroot root", core).out, "raise_signal");
    assert_refused(core, "holders --exe " HOSTS "idle", "bad_file", "is not the program");

    shell("id=$(readelf -n " HOSTS "doomed | sed -n 's/.*Build ID: \\(..\\)/\\1\\//p'); "
          "install -D " HOSTS "doomed links/usr/lib/debug/.build-id/$id");
    named(core_ask(core, "holders --sysroot links"), "holders", "kept");
}
END_TEST

START_TEST(a_program_without_a_build_id_is_used_only_when_it_is_given)
{
    ck_assert_int_eq(shell("cc -O2 -D_GNU_SOURCE -I" SOURCE_DIR
                           " -pthread -Wl,--build-id=none " SOURCE_DIR
                           "/tests/hosts/doomed.c -o plain")
                         .status,
                     0);
    const char *core = plain_core("./plain");
    assert_contains(notes_of(core_ask(core, "holders")), "no build id");
    named(core_ask(core, "holders --exe plain"), "holders", "kept");
}
END_TEST

START_TEST(an_abort_inside_free_gives_an_answer_or_the_damage)
{
    struct host host = start(HOSTS "doomed 2>/dev/null", "nothing");
    fputs("free_twice\n", host.input);
    const char *core = core_await(&host);
    json_t *histogram = core_ask(core, "heap_histogram");
    ck_assert_int_eq(figure(named(histogram, "types", "malloc(2008)"), "blocks"), 49);
    assert_contains(notes_of(histogram), "inside malloc");
    assert_contains(hpcmd("%s threads", core).out, "free_twice");

    host = start(HOSTS "doomed 2>/dev/null", "nothing");
    fputs("overflow\n", host.input);
    assert_refused(core_await(&host), "leaks", "corrupt_heap", "block of 2008 bytes before it");
}
END_TEST

/* Most of these cores have a chunk that is half split or merged. Each thread has its 40 slots, its
 * table of TLS blocks, and at most one more block or the two halves of one. */
START_TEST(cores_of_threads_that_are_busy_in_malloc_have_their_blocks)
{
    cores_allow();
    for (int i = 0; i < 12; i++) {
        struct host host = host_start(HOSTS "six_threads");
        ck_assert_str_eq(host_ask(&host, "start"), "started");
        usleep(30000);
        const char *core = core_by_kernel(&host);
        assert_near(figure(core_ask(core, "heap_histogram"), "blocks"), 252, 12);
        unlink(core);
    }
}
END_TEST

START_TEST(cores_of_other_kinds_are_refused_by_name)
{
    const char *core = plain_core(HOSTS "doomed");
    assert_refused(patched(core, offsetof(Elf64_Ehdr, e_machine), &(uint16_t){EM_RISCV}, 2), "maps",
                   "unsupported", "RISC-V");
    assert_refused(patched(core, EI_CLASS, &(char){ELFCLASS32}, 1), "maps", "unsupported",
                   "32-bit");
    static char head[65536];
    uint64_t entry[] = {AT_PAGESZ, (uint64_t)getpagesize()};
    ck_assert_int_eq(read(open(core, O_RDONLY), head, sizeof head), sizeof head);
    off_t offset = (char *)memmem(head, sizeof head, entry, sizeof entry) - head;
    assert_refused(patched(core, offset + 8, &(uint64_t){262144}, 8), "maps", "unsupported",
                   "pages of 256");
    shell("xz -0 <%s >core.xz; printf '\\004\\042\\115\\030 and so on' >core.lz4; seq 99 | zstd "
          ">text.zst; zstd -qc %s >bad.zst",
          core, core);
    assert_refused("./core.xz", "maps", "unsupported", "xz -dc");
    assert_refused("./core.lz4", "maps", "unsupported", "lz4 -dc");
    assert_refused("./text.zst", "maps", "bad_file", "holds no core");
    assert_refused(patched("bad.zst", 3000, "damaged", 7), "maps", "bad_file", "cannot unpack");
    assert_contains(hpcmd("./no.core maps").err, "No such file");
    assert_refused("analyze", HOSTS "doomed", "bad_file", "not a core");
}
END_TEST

START_TEST(a_module_that_claims_endless_tables_does_not_hold_up_the_answer)
{
    const char *core = plain_core(HOSTS "doomed");
    static _Alignas(8) char head[262144];
    ck_assert_int_eq(read(open(core, O_RDONLY), head, sizeof head), sizeof head);
    char *program = memmem(head + 1, sizeof head - 1, ELFMAG, SELFMAG);
    Elf64_Phdr *segments = (Elf64_Phdr *)(program + sizeof(Elf64_Ehdr));
    size_t last = ((Elf64_Ehdr *)program)->e_phnum - 1;
    while (segments[last].p_type != PT_LOAD) {
        last--;
    }
    segments[last].p_memsz = UINT64_C(1) << 44;
    const char *hash = shell("objdump -h " HOSTS "doomed | awk '/gnu.hash/ { print $6 }'").out;
    /* Each bucket leads to a chain where nothing is mapped, and so nothing ends it. */
    uint32_t *table = (uint32_t *)(program + strtol(hash, NULL, 16));
    memset(table + 4 + 2 * (size_t)table[2], 0x70, table[0] * sizeof *table);
    core_ask(patched(core, 0, head, sizeof head), "leaks --timeout 10");
}
END_TEST

/* No process may have that many mappings by default, so they are added to a core as the kernel
 * would write them. */
START_TEST(a_core_may_have_more_segments_than_its_header_can_count)
{
    enum {
        ADDED = 70000
    };
    const char *core = plain_core(HOSTS "doomed");
    size_t regions = json_array_size(json_object_get(core_ask(core, "maps"), "regions"));
    int fd = open(core, O_RDWR);
    Elf64_Ehdr file;
    ck_assert_int_eq(read(fd, &file, sizeof file), sizeof file);
    size_t count = file.e_phnum + ADDED;
    Elf64_Phdr *segments = calloc(count, sizeof *segments);
    ck_assert_int_gt(pread(fd, segments, file.e_phnum * sizeof *segments, file.e_phoff), 0);
    for (size_t i = 0; i < ADDED; i++) {
        segments[file.e_phnum + i] =
            (Elf64_Phdr){.p_type = PT_LOAD, .p_vaddr = (i + 65536) << 17, .p_memsz = 65536};
    }
    file.e_phoff = lseek(fd, 0, SEEK_END);
    file.e_shoff = file.e_phoff + write(fd, segments, count * sizeof *segments);
    file.e_phnum = PN_XNUM;
    file.e_shentsize = write(fd, &(Elf64_Shdr){.sh_size = 1, .sh_info = count}, sizeof(Elf64_Shdr));
    file.e_shnum = 1;
    ck_assert_int_eq(pwrite(fd, &file, sizeof file, 0), sizeof file);
    free(segments);
    assert_contains(notes_of(core_ask(core, "maps")), text("of %zu regions", regions + ADDED));
    ck_assert_int_eq(figure(core_ask(core, "leaks"), "leaked_blocks"), 10);
}
END_TEST

int main(void)
{
    return RUN_TESTS(leaks_that_excluded_memory_may_cause_are_not_passed_off_as_certain,
                     excluded_pages_inside_a_block_do_not_stop_the_walk,
                     a_span_that_gcore_left_out_makes_the_totals_partial,
                     terabytes_that_were_never_written_are_passed_over,
                     excluded_chunks_are_not_called_damage,
                     a_core_without_private_memory_still_has_its_map,
                     a_core_without_the_modules_headers_needs_the_users_word,
                     a_core_that_is_cut_anywhere_says_so_and_is_never_called_damaged,
                     files_are_found_by_exe_and_sysroot_and_never_a_wrong_one,
                     a_program_without_a_build_id_is_used_only_when_it_is_given,
                     an_abort_inside_free_gives_an_answer_or_the_damage,
                     cores_of_threads_that_are_busy_in_malloc_have_their_blocks,
                     cores_of_other_kinds_are_refused_by_name,
                     a_module_that_claims_endless_tables_does_not_hold_up_the_answer,
                     a_core_may_have_more_segments_than_its_header_can_count);
}
