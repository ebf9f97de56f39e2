/* A core file, through the reader and the heap engine.
 *
 * An input that begins as a core does is one. Any other is a list of edits to a real core, since
 * few changes at random would hit what matters in half a megabyte that is mostly zeros. The engine
 * frees nothing, so each input runs in a child, which hands its coverage back.
 */
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/client/core.h"
#include "cli/sources/answers.h"
#include "tests/fuzz/support/fuzz.h"

enum {
    MOST_SECONDS = 20,
    SAMPLES = 3
};

struct edit {
    uint32_t place;
    uint32_t kind;
    uint64_t value;
};

static struct sample {
    struct buffer bytes;
    ARRAY(size_t) words;   /* the offsets of those that are not 0 */
    ARRAY(size_t) headers; /* the same, in ELF headers, program headers and notes */
} samples[SAMPLES];

/* The bounds of the coverage counters, from mk/fuzz.mk. Their own names would clash with clang's.
 */
extern volatile uint8_t counters_start[];
extern volatile uint8_t counters_end[];

static void list_words(struct sample *sample, const Elf64_Phdr *segment)
{
    const char *start = sample->bytes.data + segment->p_offset;
    bool is_header = segment->p_type != PT_LOAD || memcmp(start, ELFMAG, SELFMAG) == 0;
    for (size_t at = 0; at + sizeof(uint64_t) <= segment->p_filesz; at += sizeof(uint64_t)) {
        if (memcmp(start + at, &(uint64_t){0}, sizeof(uint64_t)) == 0) {
            continue;
        }
        if (is_header && (segment->p_type != PT_LOAD || at < 1024)) {
            CLAIM(ARRAY_PUSH(&sample->headers, segment->p_offset + at));
        } else if ((segment->p_flags & PF_X) == 0) {
            CLAIM(ARRAY_PUSH(&sample->words, segment->p_offset + at));
        }
    }
}

static void load(struct sample *sample, size_t number)
{
    char piece[4096];
    snprintf(piece, sizeof piece, BUILD_DIR "/fuzz/seeds/sample-%zu.core", number);
    FILE *file = fopen(piece, "rb");
    CLAIM(file != NULL);
    for (size_t size = 0; (size = fread(piece, 1, sizeof piece, file)) > 0;) {
        buffer_append(&sample->bytes, piece, size);
    }
    fclose(file);
    const Elf64_Ehdr *header = (void *)sample->bytes.data;
    const Elf64_Phdr *segments = (void *)(sample->bytes.data + header->e_phoff);
    list_words(sample,
               &(Elf64_Phdr){.p_filesz = header->e_phoff + header->e_phnum * sizeof *segments});
    for (size_t i = 0; i < header->e_phnum; i++) {
        list_words(sample, &segments[i]);
    }
}

static void apply(struct sample *sample, struct edit edit)
{
    size_t offset = edit.kind / 8 % 3 == 0
                        ? sample->headers.items[edit.place % sample->headers.count]
                        : sample->words.items[edit.place % sample->words.count];
    uint64_t word = 0;
    uint64_t other = 0;
    memcpy(&word, sample->bytes.data + offset, sizeof word);
    memcpy(&other, sample->bytes.data + sample->words.items[edit.value % sample->words.count],
           sizeof other);
    const uint64_t results[] = {edit.value,
                                other,
                                0,
                                word ^ UINT64_C(1) << edit.value % 64,
                                word + (uint64_t)(int8_t)edit.value * 8,
                                word + (uint64_t)(int8_t)edit.value * 4096,
                                UINT64_C(1) << edit.value % 64,
                                UINT64_MAX << edit.value % 64};
    memcpy(sample->bytes.data + offset, &results[edit.kind % COUNT_OF(results)], sizeof word);
    if (edit.kind % 256 == 255) {
        sample->bytes.size = min_u64(sample->bytes.size, offset);
    }
}

static bool drop_data(void *context, const void *data, size_t size, struct error *err)
{
    (void)context;
    (void)data;
    (void)size;
    (void)err;
    return true;
}

static bool drop_zeros(void *context, uint64_t size, struct error *err)
{
    return drop_data(context, NULL, size, err);
}

static void examine(const char *path, size_t choice)
{
    static const char *const requests[][2] = {
        {"leaks", "{}"},          {"heap_dump", "{\"format\":\"capture\",\"contents\":true}"},
        {"heap_histogram", "{}"}, {"heap_dump", "{\"format\":\"capture\"}"},
        {"threads", "{}"},        {"malloc_info", "{}"},
        {"heaps", "{}"},          {"maps", "{}"},
        {"native_stats", "{}"}};
    const char *const *request = requests[choice % COUNT_OF(requests)];
    struct error err = {0};
    struct source_target *target = core_open(path, &err);
    json_t *result = target != NULL
                         ? answers_give(target, request[0], json_loads(request[1], 0, NULL),
                                        (struct sink){drop_data, drop_zeros, NULL}, &err)
                         : NULL;
    CLAIM(result != NULL || err.message[0] != '\0');
}

static void run(const uint8_t *data, size_t size)
{
    const char *path = fuzz_file(data, size);
    if (size < 2 || core_recognize(path) != CORE_UNLIKE) {
        examine(path, size);
        return;
    }
    struct sample *sample = &samples[data[0] % SAMPLES];
    struct edit edit;
    for (size_t at = 2; at + sizeof edit <= size; at += sizeof edit) {
        memcpy(&edit, data + at, sizeof edit);
        apply(sample, edit);
    }
    examine(fuzz_file(sample->bytes.data, sample->bytes.size), data[1]);
}

__attribute__((no_sanitize("address", "coverage"))) static void
copy_counters(volatile uint8_t *to, const volatile uint8_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        to[i] = from[i];
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t *shared;
    size_t counters = (uintptr_t)counters_end - (uintptr_t)counters_start;
    if (shared == NULL) {
        shared = mmap(NULL, counters, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        for (size_t i = 0; i < SAMPLES; i++) {
            load(&samples[i], i);
        }
    }
    pid_t child = fork();
    if (child == 0) {
        alarm(MOST_SECONDS);
        signal(SIGALRM, SIG_DFL);
        run(data, size);
        copy_counters(shared, counters_start, counters);
        _exit(0);
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    CLAIM(child > 0 && status == 0);
    copy_counters(counters_start, shared, counters);
    return 0;
}
