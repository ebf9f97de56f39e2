#include "tests/support/visualvm.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *next_text(char **line)
{
    const char *field = strsep(line, "\t");
    /* check records each assertion that passes, which is too slow for every field. */
    if (field == NULL) {
        ck_abort_msg("ReadDump left out a field");
    }
    return field;
}

static int64_t next_number(char **line)
{
    return strtoll(next_text(line), NULL, 10);
}

static bool read_line(struct seen_dump *dump, char *line)
{
    char kind = next_text(&line)[0];
    if (kind == 'B') {
        struct seen_block block = {.id = next_number(&line)};
        block.size = next_number(&line);
        block.retained = next_number(&line);
        block.pointers = next_number(&line);
        block.contents = next_text(&line);
        block.fields = next_text(&line);
        block.class_name = next_text(&line);
        dump->bytes += block.size;
        return ARRAY_PUSH(&dump->blocks, block);
    }
    if (kind == 'R') {
        struct seen_root root = {.retained = next_number(&line)};
        root.pointers = next_number(&line);
        root.retained_by_class = next_number(&line);
        root.fields = next_text(&line);
        root.class_name = next_text(&line);
        return ARRAY_PUSH(&dump->roots, root);
    }
    struct seen_local local = {.block = next_number(&line)};
    local.holder = next_text(&line);
    local.thread = next_text(&line);
    local.tid = next_number(&line);
    local.frame = next_text(&line);
    return ARRAY_PUSH(&dump->locals, local);
}

static struct seen_dump read_dump(const char *path, const char *mode)
{
    /* The library would trust the index that it left beside an earlier file of this name. */
    struct outcome outcome = shell("rm -rf '%s.hwcache' && java -XX:TieredStopAtLevel=1 "
                                   "-XX:+UseSerialGC -XX:-UsePerfData -cp " VISUALVM_JAR
                                   ":" BUILD_DIR "/tests/tools ReadDump '%s' %s",
                                   path, path, mode);
    ck_assert_msg(outcome.status == 0, "VisualVM cannot read %s: %.3000s", path, outcome.err);
    struct seen_dump dump = {0};
    for (char *line = NULL; (line = strsep(&outcome.out, "\n")) != NULL && line[0] != '\0';) {
        if (!read_line(&dump, line)) {
            ck_abort_msg("out of memory");
        }
    }
    ARRAY_SORT(&dump.blocks, array_compare_keys);
    return dump;
}

struct seen_dump visualvm_read(const char *path)
{
    return read_dump(path, "retained");
}

struct seen_dump visualvm_read_shallow(const char *path)
{
    return read_dump(path, "shallow");
}

const struct seen_block *seen_block(const struct seen_dump *dump, uint64_t address)
{
    size_t rank = ARRAY_RANK(&dump->blocks, address);
    return rank > 0 && dump->blocks.items[rank - 1].id == address ? &dump->blocks.items[rank - 1]
                                                                  : NULL;
}

const struct seen_root *seen_root(const struct seen_dump *dump, const char *class_name)
{
    for (size_t i = 0; i < dump->roots.count; i++) {
        if (strcmp(dump->roots.items[i].class_name, class_name) == 0) {
            return &dump->roots.items[i];
        }
    }
    ck_abort_msg("the dump has no root %s", class_name);
    return NULL;
}

const struct seen_local *seen_local(const struct seen_dump *dump, uint64_t block)
{
    for (size_t i = 0; i < dump->locals.count; i++) {
        if (dump->locals.items[i].block == block) {
            return &dump->locals.items[i];
        }
    }
    ck_abort_msg("no thread holds 0x%" PRIx64, block);
    return NULL;
}
