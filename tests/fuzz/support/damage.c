#include "tests/fuzz/support/damage.h"

#include <string.h>

struct __attribute__((packed)) edit {
    uint16_t word;
    uint8_t kind;
    uint64_t value;
};

static void damage(const word_list *words, struct edit edit)
{
    uint64_t *word = words->items[edit.word % words->count].place;
    const struct word *other = &words->items[(uint16_t)edit.value % words->count];
    const uint64_t values[] = {edit.value,
                               (uint16_t)edit.value,
                               *word + (uint64_t)(int16_t)edit.value,
                               *word ^ UINT64_C(1) << edit.value % 64,
                               other->sound,
                               (uintptr_t)other->place};
    *word = values[edit.kind % COUNT_OF(values)];
}

void damage_words(const word_list *words, const uint8_t *data, size_t size)
{
    for (struct edit edit; size >= sizeof edit; data += sizeof edit, size -= sizeof edit) {
        memcpy(&edit, data, sizeof edit);
        damage(words, edit);
    }
}

void restore_words(const word_list *words)
{
    for (size_t i = 0; i < words->count; i++) {
        *words->items[i].place = words->items[i].sound;
    }
}

void free_index(struct block_index *index)
{
    ARRAY_FREE(&index->regions);
    ARRAY_FREE(&index->cells);
    ARRAY_FREE(&index->owned);
    ARRAY_FREE(&index->by_cell);
    ARRAY_FREE(&index->held);
    ARRAY_FREE(&index->parts);
    ARRAY_FREE(&index->traits);
}
