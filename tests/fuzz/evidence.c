/* A folder that dump_at wrote, as `hpcmd analyze` reads it. The first byte picks one of its files,
 * in the order of their names, and the rest takes that file's place.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "common/array.h"
#include "common/os/proc.h"
#include "common/units.h"
#include "tests/fuzz/support/fuzz.h"

static const struct {
    const char *name;
    const char *conversions[2];
} files[] = {
    {"heap.capture", {"out.hprof", "out.html"}},
    {"profile.json", {"out.pb.gz", "out.html"}},
    {"stats.json", {NULL}},
    {"summary.json", {NULL}},
    {"timeline.json", {"out.json", "out.html"}},
};

static void write_file(const char *name, const void *data, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "set/%s", name);
    FILE *file = fopen(path, "wb");
    CLAIM(file != NULL && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

static void restore_file(const char *name)
{
    char path[sizeof BUILD_DIR + 64];
    struct buffer sound = {0};
    snprintf(path, sizeof path, BUILD_DIR "/fuzz/seeds/evidence/seed-%s", name);
    CLAIM(proc_read(&sound, path));
    write_file(name, sound.data + 1, sound.size - 1);
    buffer_free(&sound);
}

static void prepare(void)
{
    mkdir("set", 0700);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        restore_file(files[i].name);
    }
    CLAIM(fuzz_run_cli("analyze set") == 0);
    /* A capture may rightly describe a heap of any size. */
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){64 * MIB, 64 * MIB});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool is_prepared;
    if (!is_prepared) {
        prepare();
        is_prepared = true;
    }
    if (size == 0) {
        return 0;
    }
    size_t chosen = data[0] % COUNT_OF(files);
    write_file(files[chosen].name, data + 1, size - 1);
    const char *output = size % 4 < 2 ? files[chosen].conversions[size % 2] : NULL;
    char words[128];
    if (output != NULL) {
        snprintf(words, sizeof words, "analyze set/%s --overwrite --output %s", files[chosen].name,
                 output);
    }
    fuzz_run_cli(output != NULL ? words : size % 2 == 0 ? "analyze set" : "analyze set --json");
    restore_file(files[chosen].name);
    return 0;
}
