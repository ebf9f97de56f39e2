/* For the targets that damage an allocator's real tables, walk them, and put them back. */
#pragma once

#include "common/array.h"
#include "common/heap/index.h"

struct word {
    uint64_t *place;
    uint64_t sound;
};

typedef ARRAY(struct word) word_list;

/* Takes the input as a row of edits, each of one word. */
void damage_words(const word_list *words, const uint8_t *data, size_t size);
void restore_words(const word_list *words);
void free_index(struct block_index *index);
