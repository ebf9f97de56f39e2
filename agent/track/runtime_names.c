#include "agent/track/runtime_names.h"

#include <stdatomic.h>

enum {
    CAPACITY = 1 << 16,
    SLOTS = 2 * CAPACITY,
    WORDS = 1 << 20,
    MEMO_BITS = 12,
    RECENT = 1024
};

/* Two threads may write one at once. Its halves then do not match, and it counts as empty. */
struct memo {
    _Atomic uint64_t address;
    _Atomic uint64_t key_and_address;
};

/* Pages cost nothing until they are written. An entry of `words` is an address and then its name,
 * and a slot has the index of that name. */
static struct table {
    _Atomic uint64_t count;
    _Atomic uint64_t used_words;
    atomic_bool is_full;
    _Atomic uint64_t recent[RECENT]; /* addresses that are stored; `slots` is seldom in a cache */
    struct memo memos[1 << MEMO_BITS];
    _Atomic uint32_t slots[SLOTS];
    uint64_t words[WORDS];
} * table;

bool runtime_names_open(void)
{
    table = memory_alloc(sizeof *table);
    return table != NULL;
}

void runtime_names_close(void)
{
    memory_free(table);
    table = NULL;
}

/* 0 if there is no room. */
static uint32_t store(uint64_t address, const struct frame_text *text)
{
    uint64_t words = 2 + text->size / sizeof address;
    uint64_t first = atomic_fetch_add(&table->used_words, words);
    if (first + words > WORDS || atomic_fetch_add(&table->count, 1) >= CAPACITY) {
        table->is_full = true;
        return 0;
    }
    table->words[first] = address;
    memcpy(&table->words[first + 1], text->bytes, text->size);
    return (uint32_t)first + 1;
}

static bool find_or_store(uint64_t address, const struct frame_text *text)
{
    uint32_t fresh = 0;
    for (size_t slot = address % SLOTS;; slot = (slot + 1) % SLOTS) {
        uint32_t name = atomic_load_explicit(&table->slots[slot], memory_order_acquire);
        if (name == 0) {
            fresh = fresh != 0 ? fresh : store(address, text);
            if (fresh == 0) {
                return false;
            }
            if (atomic_compare_exchange_strong(&table->slots[slot], &name, fresh)) {
                return true;
            }
        }
        if (table->words[name - 1] == address) {
            return true;
        }
    }
}

uint64_t runtime_names_add(const struct frame_text *text, enum language language)
{
    uint64_t address = frame_address(text, language);
    if (table->recent[address % RECENT] != address) {
        if (!find_or_store(address, text)) {
            return (uint64_t)language << FRAME_LANGUAGE_SHIFT;
        }
        table->recent[address % RECENT] = address;
    }
    return address;
}

static struct memo *memo_of(uint64_t key)
{
    return &table->memos[key * 0x9e3779b97f4a7c15U >> (64 - MEMO_BITS)];
}

uint64_t runtime_names_recall(uint64_t key)
{
    struct memo *memo = memo_of(key);
    uint64_t address = memo->address;
    return (memo->key_and_address ^ address) == key ? address : 0;
}

void runtime_names_remember(uint64_t key, uint64_t address)
{
    memo_of(key)->address = address;
    memo_of(key)->key_and_address = key ^ address;
}

const char *runtime_names_get(uint64_t address)
{
    if (frame_language(address) == LANGUAGE_NATIVE) {
        return NULL;
    }
    for (size_t slot = address % SLOTS; table->slots[slot] != 0; slot = (slot + 1) % SLOTS) {
        if (table->words[table->slots[slot] - 1] == address) {
            return (const char *)&table->words[table->slots[slot]];
        }
    }
    return "[unnamed]";
}

bool runtime_names_are_full(void)
{
    return table->is_full;
}
