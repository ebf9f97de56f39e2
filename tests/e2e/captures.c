/* A capture has the offsets and the registers that its host knows, in the version asked for. */
/* also: sanitized */
#include <inttypes.h>
#include <sys/syscall.h>

#include "common/os/proc.h"
#include "protocol/capture.h"
#include "tests/support/cores.h"

/* Of "pointing" on x86-64, with what that host said. Never replace it. */
#define STORED SOURCE_DIR "/tests/data/capture2/"
#define SECRET UINT64_C(0x5ec2e75ec2e75ec2)
#define ASK_FOR_2 "heap_dump heap.capture --overwrite --format capture --capture-version 2"

/* See tests/hosts/pointing.c. */
struct truth {
    uint64_t globals;
    uint64_t marks;
    uint64_t holder;
    uint64_t small;
    uint64_t large;
    uint64_t sps[2];
    unsigned preserved;
};

struct findings {
    struct truth truth;
    struct heap_catalog catalog; /* its arrays last as long as the test */
    struct buffer pointers;      /* of the globals and the holder */
};

static void log_pointer(struct findings *found, uint64_t offset, const struct heap_pointer *pointer)
{
    const char *name = "other";
    name = pointer->target == found->truth.holder ? "holder" : name;
    name = pointer->target == found->truth.small ? "small" : name;
    name = pointer->target == found->truth.large ? "large" : name;
    buffer_printf(&found->pointers, "%" PRIu64 ":%s+%" PRIu64 " ", offset, name, pointer->inside);
}

static bool on_begin(void *context, const struct heap_catalog *catalog, struct error *err)
{
    (void)err;
    struct findings *found = context;
    found->catalog = *catalog;
    for (size_t i = 0; i < catalog->roots.count; i++) {
        const struct heap_root *root = &catalog->roots.items[i];
        for (size_t k = 0; root->kind == ROOT_GLOBAL && k < root->pointer_count; k++) {
            const struct heap_pointer *pointer = &catalog->pointers.items[root->first_pointer + k];
            uint64_t offset = root->start + pointer->offset - found->truth.globals;
            if (offset < 3 * sizeof(uint64_t)) {
                log_pointer(found, offset, pointer);
            }
        }
    }
    return true;
}

static bool on_block(void *context, const struct heap_block *block, struct error *err)
{
    (void)err;
    struct findings *found = context;
    for (size_t i = 0; block->address == found->truth.holder && i < block->pointer_count; i++) {
        log_pointer(found, block->pointers[i].offset, &block->pointers[i]);
    }
    return true;
}

static bool on_end(void *context, struct error *err)
{
    (void)context;
    (void)err;
    return true;
}

static struct findings read_capture(const char *path, const char *said)
{
    struct findings found = {0};
    struct truth *truth = &found.truth;
    ck_assert_int_eq(sscanf(said, "%lx %lx %lx %lx %lx %lx %lx %x", &truth->globals, &truth->marks,
                            &truth->holder, &truth->small, &truth->large, &truth->sps[0],
                            &truth->sps[1], &truth->preserved),
                     8);
    struct buffer file = {0};
    ck_assert(proc_read(&file, path));
    struct capture_reader *reader = capture_reader_new(
        (struct heap_consumer){on_begin, on_block, NULL, on_end, &found}, (struct namer){0});
    struct sink sink = capture_reader_sink(reader);
    struct error err;
    ck_assert_msg(sink.write(sink.context, file.data, file.size, &err) &&
                      capture_reader_finish(reader, &err),
                  "%s", err.message);
    return found;
}

static struct findings capture(const char *command, const char *options)
{
    struct host host = host_start(PRELOAD "%s", command);
    const char *said = text("%s", host_read(&host));
    eventually(strstr(shell("cat /proc/%d/stat", host.pid).out, ") S ") != NULL);
    ask(host.pid, "%s", options);
    return read_capture("heap.capture", said);
}

/* `outer` is 0 or 1. NULL if no frame has that stack pointer. */
static const struct frame_registers *find_frame(const struct findings *found, int outer)
{
    ck_assert_uint_eq(found->catalog.threads.count, 1);
    const struct heap_thread *thread = &found->catalog.threads.items[0];
    for (size_t i = 0; i < thread->registers.count; i++) {
        if (thread->registers.items[i].sp == found->truth.sps[outer]) {
            return &thread->registers.items[i];
        }
    }
    return NULL;
}

static unsigned secret_number(const struct findings *found)
{
    return 31 - __builtin_clz(found->truth.preserved);
}

/* Returns which registers the frame has. Each of them must be right. */
static uint32_t check_frame(const struct findings *found, int outer)
{
    const struct frame_registers *registers = find_frame(found, outer);
    ck_assert_ptr_nonnull(registers);
    for (unsigned number = 0; number < REGISTERS_NUMBERS; number++) {
        uint64_t value = 0;
        uint64_t mark = found->truth.marks + (outer ? 32 : 0) + number;
        if (registers_get(registers, number, &value)) {
            ck_assert_uint_eq(value, outer && number == secret_number(found) ? SECRET : mark);
        }
    }
    return registers->known;
}

static void check_version_2(const struct findings *found)
{
    ck_assert(found->catalog.has_offsets);
    ck_assert_str_eq(buffer_text(&found->pointers),
                     "0:holder+0 8:small+24 16:large+99999 "
                     "0:small+0 8:small+40 24:large+299999 32:holder+1 ");
    ck_assert_uint_eq(check_frame(found, 0), found->truth.preserved);
    ck_assert_uint_eq(check_frame(found, 1), found->truth.preserved ^ 1U << secret_number(found));
}

START_TEST(version_2_has_the_offsets_and_the_registers_that_hold_addresses)
{
    struct findings found = capture(HOSTS "pointing", ASK_FOR_2);
    check_version_2(&found);
}

START_TEST(only_a_capture_with_contents_has_the_other_registers)
{
    struct findings found = capture(HOSTS "pointing", ASK_FOR_2 " --contents");
    ck_assert_uint_eq(check_frame(&found, 1), found.truth.preserved);
}

START_TEST(a_thread_that_was_not_stopped_has_only_the_registers_that_it_saved)
{
    struct findings found = capture(text(HOSTS "filtered deny %d " HOSTS "pointing", SYS_ptrace),
                                    ASK_FOR_2 " --contents");
    const struct heap_thread *thread = &found.catalog.threads.items[0];
    ck_assert_uint_gt(thread->registers.count, 0);
    ck_assert_uint_eq(thread->registers.items[0].known, 0);
    ck_assert_uint_ne(check_frame(&found, 0), found.truth.preserved);
    ck_assert_uint_eq(check_frame(&found, 1), found.truth.preserved);
}

static void check_guessed(struct findings found)
{
    ck_assert_uint_eq(check_frame(&found, 0), found.truth.preserved);
    const struct heap_thread *thread = &found.catalog.threads.items[0];
    /* The inner frame's caller was called by the function without tables. */
    ck_assert_ptr_eq(&thread->registers.items[thread->registers.count - 1],
                     find_frame(&found, 0) + 2);
}

START_TEST(no_frame_above_code_without_tables_has_registers)
{
    check_guessed(capture(HOSTS "pointing guessed", ASK_FOR_2));
}

static struct findings capture_core(const char *command)
{
    struct host host = host_start("%s", command);
    const char *said = text("%s", host_read(&host));
    core_ask(core_by_gcore(host.pid), ASK_FOR_2);
    return read_capture("heap.capture", said);
}

START_TEST(a_core_gives_the_same_offsets_and_registers)
{
    struct findings found = capture_core(HOSTS "pointing");
    check_version_2(&found);
    check_guessed(capture_core(HOSTS "pointing guessed"));
}

START_TEST(a_capture_has_version_1_unless_another_is_asked_for)
{
    struct findings found = capture(HOSTS "pointing", "heap_dump heap.capture --format capture");
    ck_assert_str_eq(shell("od -An -j4 -N2 -tx1 heap.capture").out, " 56 01\n");
    ck_assert(!found.catalog.has_offsets);
    ck_assert_str_eq(buffer_text(&found.pointers), "0:holder+0 8:small+0 16:large+0 "
                                                   "0:small+0 8:small+0 24:large+0 32:holder+0 ");
    ck_assert_uint_eq(found.catalog.threads.items[0].registers.count, 0);
}

/* What the CLI sends for `holders` to a stand-in that greets it so. */
static const char *request_after(const char *edit)
{
    shell("rm -f agent.sock request; jq -c '%s' " SOURCE_DIR "/tests/data/hello-0.1.0.json >hello",
          edit);
    host_spawn("socat UNIX-LISTEN:agent.sock,fork "
               "SYSTEM:'read -r _ && cat hello && head -n 1 >request' 2>/dev/null");
    eventually(access("agent.sock", F_OK) == 0);
    hpcmd("./agent.sock holders");
    return shell("jq -cS .params request").out;
}

START_TEST(the_cli_asks_for_the_newest_version_that_both_know)
{
    ck_assert_str_eq(request_after("."), "{\"format\":\"capture\"}\n");
    ck_assert_str_eq(request_after(".result.capture_version = 7"),
                     "{\"capture_version\":2,\"format\":\"capture\"}\n");
    host_start("HPCMD_OPTIONS=socket=real.sock " PRELOAD HOSTS "pointing");
    ck_assert_str_eq(shell("echo '{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"hello\"}' | "
                           "socat -t 20 - UNIX:real.sock | jq .result.capture_version")
                         .out,
                     "2\n");
}

START_TEST(a_stored_capture_of_version_2_opens)
{
    struct findings found = read_capture(STORED "heap.capture", shell("cat " STORED "said").out);
    check_version_2(&found);
    /* The fourth is one that libc has allocated. */
    ck_assert_int_eq(figure(parse(hpcmd("analyze " STORED "heap.capture --json").out), "blocks"),
                     4);
}

int main(void)
{
    return RUN_TESTS(version_2_has_the_offsets_and_the_registers_that_hold_addresses,
                     only_a_capture_with_contents_has_the_other_registers,
                     a_thread_that_was_not_stopped_has_only_the_registers_that_it_saved,
                     no_frame_above_code_without_tables_has_registers,
                     a_core_gives_the_same_offsets_and_registers,
                     a_capture_has_version_1_unless_another_is_asked_for,
                     the_cli_asks_for_the_newest_version_that_both_know,
                     a_stored_capture_of_version_2_opens);
}
