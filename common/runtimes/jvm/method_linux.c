/* This follows oops/{method,constMethod}.cpp and code/compressedStream.cpp. */
#include "common/runtimes/jvm/method.h"

enum {
    FIRST_WITHOUT_ZEROS = 20, /* from this version on, each byte of a number is one higher */
    FIRST_HIGH_BYTE = 192,
    MAX_NUMBER_BYTES = 5,
    LONG_LINE_ENTRY = 0xff,
    MAX_LINE_ENTRIES = 1 << 16,
    MAX_CLASS_BYTES = 220,
};

uint32_t method_read_number(const struct hotspot *vm, struct checked *memory, uint64_t *at)
{
    uint32_t number = 0;
    uint32_t byte = FIRST_HIGH_BYTE;
    for (unsigned i = 0; i < MAX_NUMBER_BYTES && byte >= FIRST_HIGH_BYTE; i++) {
        byte = (uint32_t)checked_number(memory, (*at)++, 1);
        number += (byte - (vm->version >= FIRST_WITHOUT_ZEROS)) << 6 * i;
    }
    return number;
}

static int32_t read_signed(const struct hotspot *vm, struct checked *memory, uint64_t *at)
{
    uint32_t number = method_read_number(vm, memory, at);
    return (int32_t)(number >> 1 ^ -(number & 1));
}

struct range method_bytecodes(const struct hotspot *vm, struct checked *memory, uint64_t method)
{
    uint64_t constant = checked_word(memory, method + vm->facts[METHOD_CONSTANT]);
    uint64_t start = constant + vm->facts[CONSTANT_BYTES];
    return (struct range){
        start, start + checked_number(memory, constant + vm->facts[CONSTANT_CODE_SIZE], 2)};
}

/* The table follows the bytecodes. It is not sorted. */
static uint32_t find_line(const struct hotspot *vm, struct checked *memory, uint64_t at,
                          int64_t index)
{
    int64_t start = 0;
    int64_t line = 0;
    int64_t best_start = 0;
    int64_t best_line = 0;
    for (size_t i = 0; i < MAX_LINE_ENTRIES; i++) {
        int32_t entry = (int32_t)checked_number(memory, at++, 1);
        if (entry == 0) {
            break;
        }
        start += entry == LONG_LINE_ENTRY ? read_signed(vm, memory, &at) : entry >> 3;
        line += entry == LONG_LINE_ENTRY ? read_signed(vm, memory, &at) : entry & 7;
        if (start <= index && start >= best_start) {
            best_start = start;
            best_line = line;
        }
        if (start == index) {
            break;
        }
    }
    return best_line > 0 && best_line <= UINT16_MAX ? (uint32_t)best_line : 0;
}

static bool add_symbol(const struct hotspot *vm, struct checked *memory, uint64_t symbol,
                       struct frame_text *text)
{
    size_t length = checked_number(memory, symbol + vm->facts[SYMBOL_LENGTH], 2);
    size_t count = min_u64(length, MAX_CLASS_BYTES);
    const uint8_t *bytes =
        checked_view(memory, symbol + vm->facts[SYMBOL_BODY] + length - count, count);
    /* Java's UTF-8 has no zero byte. */
    if (bytes == NULL || count == 0 || memchr(bytes, 0, count) != NULL) {
        return false;
    }
    frame_text_add(text, "...", count < length ? 3 : 0);
    frame_text_add(text, bytes, count);
    return true;
}

/* The symbol whose index in the pool is at `place`, or 0. */
static uint64_t pool_symbol(const struct hotspot *vm, struct checked *memory, uint64_t pool,
                            uint64_t place)
{
    uint64_t index = checked_number(memory, place, 2);
    return index != 0 ? checked_word(memory, pool + vm->facts[POOL_BYTES] + index * sizeof pool)
                      : 0;
}

bool method_describe(const struct hotspot *vm, struct checked *memory, uint64_t method,
                     int64_t index, struct frame_text *text)
{
    const uint64_t *facts = vm->facts;
    uint64_t constant = checked_word(memory, method + facts[METHOD_CONSTANT]);
    uint64_t pool = checked_word(memory, constant + facts[CONSTANT_POOL]);
    uint64_t holder = checked_word(memory, pool + facts[POOL_HOLDER]);
    text->size = 0;
    if (!add_symbol(vm, memory, checked_word(memory, holder + facts[CLASS_NAME]), text)) {
        return false;
    }
    for (size_t i = 0; i < text->size; i++) {
        if (text->bytes[i] == '/') {
            text->bytes[i] = '.';
        }
    }
    frame_text_add(text, ".", 1);
    if (!add_symbol(vm, memory, pool_symbol(vm, memory, pool, constant + facts[CONSTANT_NAME]),
                    text)) {
        return false;
    }
    frame_text_end_function(text);
    add_symbol(vm, memory, pool_symbol(vm, memory, pool, pool + facts[POOL_FILE]), text);
    uint32_t line = 0;
    if (index != METHOD_NO_INDEX && (checked_number(memory, constant + facts[CONSTANT_FLAGS], 2) &
                                     facts[CONSTANT_HAS_LINES]) != 0) {
        line =
            find_line(vm, memory, method_bytecodes(vm, memory, method).end, index > 0 ? index : 0);
    }
    frame_text_end(text, line);
    return true;
}
