/* By the Itanium C++ ABI, a type_info's second word points to the class's name, and a table of
 * virtual functions is preceded by a zero and the address of that type_info.
 */
#include "agent/allocators/vtable.h"

#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    MAX_PLACES = 16
};

struct places {
    uint64_t addresses[MAX_PLACES];
    size_t count;
};

struct search {
    const void *bytes;
    size_t size;
    struct places found;
};

static void match(void *context, const struct loaded_piece *piece)
{
    struct search *search = context;
    const unsigned char *end = piece->bytes + piece->size;
    for (const unsigned char *at = piece->bytes;
         search->found.count < MAX_PLACES &&
         (at = memmem(at, (size_t)(end - at), search->bytes, search->size)) != NULL &&
         at < piece->bytes + piece->own_size;
         at++) {
        search->found.addresses[search->found.count++] =
            piece->address + (uint64_t)(at - piece->bytes);
    }
}

/* A program that is not position-independent has its tables among its constants. */
static struct places find_bytes(const struct loaded *module, const void *bytes, size_t size)
{
    struct search search = {.bytes = bytes, .size = size};
    loaded_scan(module, LOADED_CONSTANTS, match, &search);
    loaded_scan(module, LOADED_DATA, match, &search);
    return search.found;
}

static bool is_code(const struct loaded *module, uint64_t address)
{
    for (size_t i = 0; i < module->header.e_phnum; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) != 0 &&
            address - module->bias - segment->p_vaddr < segment->p_filesz) {
            return true;
        }
    }
    return false;
}

static bool is_table(const struct loaded *module, uint64_t table, size_t slots)
{
    uint64_t word = 0;
    for (size_t i = 0; i < slots; i++) {
        if (!peek_pipe_read(&module->pipe, table + i * WORD, &word, WORD) ||
            !is_code(module, word)) {
            return false;
        }
    }
    return true;
}

uint64_t vtable_find(const struct loaded *module, const char *name, size_t slots)
{
    uint64_t found = 0;
    size_t count = 0;
    struct places names = find_bytes(module, name, strlen(name) + 1);
    for (size_t i = 0; i < names.count; i++) {
        struct places users = find_bytes(module, &names.addresses[i], WORD);
        for (size_t j = 0; j < users.count; j++) {
            const uint64_t lead[] = {0, users.addresses[j] - WORD};
            struct places leads = find_bytes(module, lead, sizeof lead);
            for (size_t k = 0; k < leads.count; k++) {
                if (is_table(module, leads.addresses[k] + sizeof lead, slots)) {
                    found = leads.addresses[k] + sizeof lead;
                    count++;
                }
            }
        }
    }
    return count == 1 ? found : 0;
}
