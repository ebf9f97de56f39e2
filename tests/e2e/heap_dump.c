/* Hosts write down what they allocated, and VisualVM's heap library must find just that. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/units.h"
#include "tests/support/visualvm.h"

/* Without AVX-512's upper registers, which the hosts do not clear, no stale pointer is left. */
#define PLAIN_STRINGS "GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512VL,-AVX512F "

struct entry {
    const char *name;
    uint64_t address;
    int64_t size;
    int64_t retained; /* 0: not known */
    int64_t pointers; /* -1: not known */
};

struct scene {
    struct host host;
    ARRAY(struct entry) entries;
    int64_t blocks; /* in the entries */
    int64_t bytes;
    json_t *before;
    json_t *result;
    struct seen_dump dump;
};

static void read_entries(struct scene *scene, const char *order)
{
    for (char *line = host_ask(&scene->host, order); strcmp(line, "done") != 0;
         line = host_read(&scene->host)) {
        strsep(&line, " ");
        struct entry entry = {.name = strsep(&line, " ")};
        entry.address = strtoull(line, &line, 16);
        entry.size = strtoll(line, &line, 10);
        entry.retained = strtoll(line, &line, 10);
        entry.pointers = strtoll(line, &line, 10);
        ck_assert(ARRAY_PUSH(&scene->entries, entry));
        scene->blocks += entry.size > 0;
        scene->bytes += entry.size;
    }
}

static struct scene set_up(const char *host, const char *order)
{
    struct scene scene = {.host = host_start(PLAIN_STRINGS PRELOAD HOSTS "%s", host)};
    scene.before = ask(scene.host.pid, "heap_dump before.hprof");
    read_entries(&scene, order);
    return scene;
}

static void check_entries(struct scene *scene, const char *path)
{
    scene->dump = visualvm_read(path);
    for (size_t i = 0; i < scene->entries.count; i++) {
        const struct entry *entry = &scene->entries.items[i];
        const struct seen_block *found = seen_block(&scene->dump, entry->address);
        struct seen_block block = found != NULL ? *found : (struct seen_block){0};
        ck_assert_msg(block.size == entry->size &&
                          (entry->retained == 0 || block.retained == entry->retained) &&
                          (entry->pointers < 0 || block.pointers == entry->pointers),
                      "%s at 0x%" PRIx64 ": size %" PRId64 "/%" PRId64 ", retained %" PRId64
                      "/%" PRId64 ", pointers %" PRId64 "/%" PRId64 " (seen/true)",
                      entry->name, entry->address, block.size, entry->size, block.retained,
                      entry->retained, block.pointers, entry->pointers);
    }
}

static void dump_and_check(struct scene *scene, const char *options)
{
    scene->result = ask(scene->host.pid, "heap_dump out.hprof %s", options);
    check_entries(scene, "out.hprof");
    ck_assert_int_eq(figure(scene->result, "blocks"), scene->dump.blocks.count);
    ck_assert_int_eq(figure(scene->result, "bytes"), scene->dump.bytes);
    ck_assert_str_eq(json_get_text(scene->result, "coverage"), "complete");
    ck_assert_msg(json_object_get(scene->result, "notes") == NULL, "%s",
                  json_dumps(scene->result, 0));
}

/* The dump has grown by the host's blocks and by nothing else. */
static struct scene check_exactly(const char *host, const char *order, const char *options)
{
    struct scene scene = set_up(host, order);
    dump_and_check(&scene, options);
    ck_assert_int_eq(scene.dump.blocks.count, figure(scene.before, "blocks") + scene.blocks);
    ck_assert_int_eq(scene.dump.bytes, figure(scene.before, "bytes") + scene.bytes);
    return scene;
}

/* The last of that name. */
static const struct seen_block *named(const struct scene *scene, const char *name)
{
    size_t i = scene->entries.count - 1;
    for (; strcmp(scene->entries.items[i].name, name) != 0; i--) {
        ck_assert_uint_gt(i, 0);
    }
    return seen_block(&scene->dump, scene->entries.items[i].address);
}

static int64_t retained_by(const struct scene *scene, const char *root)
{
    return seen_root(&scene->dump, root)->retained;
}

static void check_globals(const struct scene *scene)
{
    ck_assert_int_eq(retained_by(scene, "global.list_head"), 40000);
    ck_assert_int_eq(retained_by(scene, "global.tree_root"), named(scene, "tree")->retained);
    ck_assert_int_eq(retained_by(scene, "global.ring"), 168);
    ck_assert_int_eq(retained_by(scene, "global.diamond"), 1072);
    ck_assert_int_eq(retained_by(scene, "global.interior"), 5104);
    ck_assert_int_eq(retained_by(scene, "global.shared_left"), 0);
    ck_assert_int_eq(retained_by(scene, "global.many"), 240);
    ck_assert_int_eq(seen_root(&scene->dump, "global.many")->pointers, 40000);
    ck_assert_int_eq(seen_root(&scene->dump, "global.sizes")->pointers, 80);
}

static void check_threads(const struct scene *scene)
{
    const struct seen_local *local = seen_local(&scene->dump, named(scene, "stack")->id);
    ck_assert_str_eq(local->holder, "hpcmd.Frame[]");
    ck_assert_str_eq(local->thread, text("graph [%d]", scene->host.pid));
    ck_assert_int_eq(local->tid, scene->host.pid);
    assert_contains(local->frame, "main");
    local = seen_local(&scene->dump, named(scene, "register")->id);
    ck_assert_str_eq(local->holder, "hpcmd.Registers[]");
    ck_assert_str_eq(local->thread, text("keeper [%" PRId64 "]", local->tid));
    ck_assert_str_eq(shell("cat /proc/%d/task/%" PRId64 "/comm", scene->host.pid, local->tid).out,
                     "keeper\n");
    local = seen_local(&scene->dump, named(scene, "tls")->id);
    ck_assert_str_eq(local->holder, "hpcmd.TLS[]");
    ck_assert_str_eq(local->thread, text("graph [%d]", scene->host.pid));
}

/* A list, a ring, a block that points to a live one, and one with a pointer just past its end. */
static void check_leaks(const struct scene *scene)
{
    ck_assert_int_eq(seen_root(&scene->dump, "hpcmd.Leaked")->pointers, 4);
    ck_assert_int_eq(retained_by(scene, "hpcmd.Leaked"), 400 + 168 + 120 + 88);
    ck_assert_int_eq(seen_root(&scene->dump, "hpcmd.Leaked")->retained_by_class,
                     400 + 168 + 120 + 88);
}

START_TEST(a_known_graph_has_exact_counts_retained_sizes_and_roots)
{
    struct scene scene = check_exactly("graph", "build", "");
    check_globals(&scene);
    check_threads(&scene);
    check_leaks(&scene);
    ck_assert_str_eq(named(&scene, "list")->class_name, "malloc(40)");
    ck_assert_str_eq(named(&scene, "mapped")->class_name, "byte[]");
    ck_assert_str_eq(named(&scene, "full")->class_name, "malloc[]");
    ck_assert_int_eq(shell("grep -c -e swordfish -e drowssap -e ' si drow' out.hprof").status, 1);
    ck_assert_str_eq(named(&scene, "small_secret")->contents, "");
    ck_assert_uint_eq(strspn(named(&scene, "secret")->contents, "0"), 128);

    struct stat file;
    ck_assert_int_eq(stat("out.hprof", &file), 0);
    ck_assert_int_eq(file.st_mode & 0777, 0600);
    ck_assert_int_eq(file.st_size, figure(scene.result, "file_bytes"));
    ck_assert_int_eq(host_finish(&scene.host), 0);
}
END_TEST

static void check_secret(const struct seen_block *block, int number)
{
    const char *hex =
        shell("printf 'the password is swordfish %d\\0' | od -An -tx1 | tr -d ' \\n'", number).out;
    ck_assert_str_eq(text("%.56s", block->contents), hex);
}

START_TEST(contents_come_on_request_and_change_no_size_also_when_compressed)
{
    struct scene scene = set_up("graph", "build");
    json_t *result = ask(scene.host.pid, "heap_dump out.hprof.gz --contents");
    ck_assert_int_eq(strtoll(shell("wc -c <out.hprof.gz").out, NULL, 10),
                     figure(result, "file_bytes"));
    ck_assert_int_eq(shell("gunzip out.hprof.gz").status, 0);
    check_entries(&scene, "out.hprof");
    check_globals(&scene);
    check_secret(named(&scene, "small_secret"), 0);
    check_secret(named(&scene, "secret"), 2);
}
END_TEST

/* Follows hpcmd-protocol(7), and uses none of the CLI's code. */
static void copy_chunks(FILE *wire, FILE *file)
{
    char *line = NULL;
    json_t *message = NULL;
    while (getline(&line, &(size_t){0}, wire) > 0 &&
           json_object_get(message = parse(line), "method") != NULL) {
        const char *method = json_get_text(message, "method");
        int64_t bytes = strcmp(method, "progress") != 0
                            ? figure(json_object_get(message, "params"), "bytes")
                            : 0;
        while (bytes-- > 0) {
            putc(strcmp(method, "chunk") == 0 ? getc(wire) : 0, file);
        }
        line = NULL;
    }
    ck_assert_int_eq(figure(json_object_get(message, "result"), "file_bytes"), ftell(file));
    ck_assert_int_eq(fclose(file), 0);
}

START_TEST(the_agent_writes_the_same_graph_to_a_plain_socket)
{
    setenv("HPCMD_OPTIONS", "socket=agent.sock", 1);
    struct scene scene = set_up("graph", "build");
    struct host client = host_spawn("socat - UNIX-CONNECT:agent.sock");
    fputs("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"heap_dump\"}\n", client.input);
    fflush(client.input);
    copy_chunks(client.output, fopen("out.hprof", "w"));
    check_entries(&scene, "out.hprof");
    check_leaks(&scene);
}
END_TEST

START_TEST(aligned_blocks_are_found_also_when_mapped_and_resized)
{
    check_exactly("layouts", "aligned", "");
}
END_TEST

START_TEST(no_block_in_a_cache_or_a_bin_is_dumped)
{
    check_exactly("layouts", "cached", "");
}
END_TEST

START_TEST(a_cache_that_has_a_mapping_of_its_own_is_recognized)
{
    /* The host raises the threshold again, and aligning leaves remainders in its cache. */
    setenv("MALLOC_MMAP_THRESHOLD_", "0", 1);
    struct scene scene = set_up("layouts", "aligned");
    json_t *result = ask(scene.host.pid, "heap_dump /dev/null");
    ck_assert_int_eq(figure(result, "blocks"), figure(scene.before, "blocks") + scene.blocks);
    ck_assert_int_eq(figure(result, "bytes"), figure(scene.before, "bytes") + scene.bytes);
}
END_TEST

START_TEST(every_heap_of_every_arena_is_dumped)
{
    struct scene scene = set_up("layouts", "arenas");
    dump_and_check(&scene, "");
    /* glibc allocates a table of TLS blocks for each of the three threads. */
    ck_assert_int_eq(scene.dump.blocks.count, figure(scene.before, "blocks") + scene.blocks + 3);
    json_t *arenas = json_object_get(ask(scene.host.pid, "malloc_info"), "arenas");
    ck_assert_uint_eq(json_array_size(arenas), 4);
    ck_assert_int_gt(figure(json_array_get(arenas, 3), "system_bytes"), 128 * MIB);
}
END_TEST

START_TEST(a_heap_that_the_program_interrupts_with_sbrk_is_whole)
{
    struct scene scene = check_exactly("layouts", "foreign_break", "");
    ask(scene.host.pid, "trim");
}
END_TEST

START_TEST(a_main_heap_that_had_to_leave_the_break_is_whole)
{
    struct scene scene = check_exactly("layouts", "blocked_break", "");
    ask(scene.host.pid, "trim");
}
END_TEST

START_TEST(protected_pages_in_a_block_hide_nothing)
{
    struct scene scene = check_exactly("layouts", "protected", "--contents");
    ck_assert_int_eq(retained_by(&scene, "hpcmd.Leaked"), 0);
    ck_assert_int_eq(host_finish(&scene.host), 0);
}
END_TEST

START_TEST(blocks_over_a_gibibyte_keep_their_size_in_a_sparse_file)
{
    struct scene scene = check_exactly("layouts", "huge", "");
    ck_assert_int_eq(retained_by(&scene, "global.kept"), scene.bytes);
    struct stat file;
    ck_assert_int_eq(stat("out.hprof", &file), 0);
    ck_assert_int_lt(file.st_blocks * 512, 16 * MIB);
}
END_TEST

START_TEST(a_live_tangle_is_live_and_a_lost_one_has_one_leader)
{
    struct scene scene = set_up("layouts", "tangled");
    ask(scene.host.pid, "heap_dump out.hprof");
    struct seen_dump dump = visualvm_read_shallow("out.hprof");
    ck_assert_int_eq(dump.blocks.count, figure(scene.before, "blocks") + 270000);
    ck_assert_int_eq(seen_root(&dump, "hpcmd.Leaked")->pointers, 70000 + 1);
    int64_t whole_nodes = 0;
    for (size_t i = 0; i < dump.blocks.count; i++) {
        whole_nodes += dump.blocks.items[i].size == 56 && dump.blocks.items[i].pointers == 7;
    }
    ck_assert_int_eq(whole_nodes, 200000);
}
END_TEST

START_TEST(blocks_from_before_the_agent_was_loaded_are_dumped)
{
    struct scene scene = {.host = host_start("AGENT=" AGENT " " HOSTS "layouts")};
    read_entries(&scene, "before_agent");
    /* dlopen() has reused some of the freed blocks. */
    size_t kept = 0;
    for (size_t i = 0; i < scene.entries.count; i++) {
        scene.entries.items[kept] = scene.entries.items[i];
        kept += scene.entries.items[i].size > 0;
    }
    scene.entries.count = kept;
    dump_and_check(&scene, "--no-attach");
    assert_near(scene.dump.blocks.count, scene.blocks, 20);
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_known_graph_has_exact_counts_retained_sizes_and_roots,
                     contents_come_on_request_and_change_no_size_also_when_compressed,
                     the_agent_writes_the_same_graph_to_a_plain_socket,
                     aligned_blocks_are_found_also_when_mapped_and_resized,
                     no_block_in_a_cache_or_a_bin_is_dumped, every_heap_of_every_arena_is_dumped,
                     a_heap_that_the_program_interrupts_with_sbrk_is_whole,
                     a_main_heap_that_had_to_leave_the_break_is_whole,
                     protected_pages_in_a_block_hide_nothing,
                     blocks_over_a_gibibyte_keep_their_size_in_a_sparse_file,
                     a_cache_that_has_a_mapping_of_its_own_is_recognized,
                     a_live_tangle_is_live_and_a_lost_one_has_one_leader,
                     blocks_from_before_the_agent_was_loaded_are_dumped);
}
