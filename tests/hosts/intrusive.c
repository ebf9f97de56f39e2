/* Usage: intrusive SHAPE [SLOT]. `table` points to each item, and `other` or `anchor` reaches them
 * all again through their last words. Answers each line with the number of items. */
#include "tests/hosts/ledger.h"

enum {
    ITEMS = 10000
};

struct item {
    void *back;
    long value;
    void *link;
};

struct item **table;
void **other;
void *anchor;

static void chain(void *end)
{
    for (size_t i = 0; i < ITEMS; i++) {
        table[i]->link = i + 1 < ITEMS ? &table[i + 1]->link : end;
    }
}

static NOINLINE void build(const char *shape, size_t slot)
{
    table = (struct item **)fresh(ITEMS * sizeof(void *));
    for (size_t i = 0; i < ITEMS; i++) {
        table[i] = (struct item *)fresh(sizeof **table);
        table[i]->value = 33; /* as a free chunk's size would be */
    }
    if (strcmp(shape, "array") == 0) {
        other = fresh(ITEMS * sizeof *other);
        for (size_t i = 0; i < ITEMS; i++) {
            other[i] = &table[i]->link;
        }
        return;
    }
    /* The head is in a global, or in this word of a block. */
    void **head = slot < 5 ? (other = fresh(40)) + slot : &anchor;
    *head = &table[0]->link;
    chain(strstr(shape, "ring") != NULL ? head : NULL);
    for (size_t i = 1; strstr(shape, "double") != NULL && i < ITEMS; i++) {
        table[i]->back = &table[i - 1]->link;
    }
    if (strcmp(shape, "backward_double") == 0) {
        *head = &table[ITEMS - 1]->link;
        for (size_t i = 0; i < ITEMS; i++) {
            table[i]->link = NULL;
        }
    }
    if (strcmp(shape, "queue") == 0) {
        /* As STAILQ, but cut before the last item, which only the tail pointer then reaches. */
        for (size_t i = 0; i + 1 < ITEMS; i++) {
            table[i]->link = table[i + 1];
        }
        table[ITEMS - 2]->link = NULL;
        head[0] = table[0];
        head[1] = &table[ITEMS - 1]->link;
    }
}

int main(int count, char **arguments)
{
    build(arguments[1], count > 2 ? (size_t)atoi(arguments[2]) : 5);
    scrub();
    host_say("ready");
    while (host_listen() != NULL) {
        host_say("%d", ITEMS);
    }
    return 0;
}
