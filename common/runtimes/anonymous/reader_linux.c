#include "common/runtimes/anonymous/reader.h"

#include <elf.h>
#include <string.h>

#include "common/os/system.h"
#include "common/units.h"

#define MAX_SCANNED_BYTES (16 * MIB)

enum {
    MAX_SEGMENTS = 64,
    MAX_DYNAMIC_ENTRIES = 1024,
    MAX_CHAIN_SYMBOLS = 1024,
    MAX_TEXT_BYTES = 64
};

bool reader_open(struct reader *reader, const struct maps *smaps)
{
    *reader = (struct reader){.smaps = smaps};
    struct error ignored;
    return peek_pipe_open(&reader->pipe, &ignored);
}

void reader_close(struct reader *reader)
{
    peek_pipe_close(&reader->pipe);
}

static const uint8_t *load_line(struct reader *reader, uint64_t address)
{
    struct reader_line *oldest = reader->lines;
    for (struct reader_line *line = reader->lines; line < reader->lines + READER_LINES; line++) {
        if (line->address == address && address != 0) {
            line->last_use = ++reader->uses;
            return line->bytes;
        }
        oldest = line->last_use < oldest->last_use ? line : oldest;
    }
    const struct mapping *mapping = maps_find(reader->smaps, address);
    if (mapping == NULL || !mapping->readable || mapping->shared ||
        !mapping_is_plain_memory(mapping)) {
        return NULL;
    }
    bool ok = peek_pipe_read(&reader->pipe, address, oldest->bytes, READER_LINE_BYTES);
    oldest->address = ok ? address : 0;
    oldest->last_use = ++reader->uses;
    return ok ? oldest->bytes : NULL;
}

bool reader_copy(struct reader *reader, void *out, uint64_t address, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t offset = (address + done) % READER_LINE_BYTES;
        size_t count = min_u64(size - done, READER_LINE_BYTES - offset);
        const uint8_t *line = load_line(reader, address + done - offset);
        if (line == NULL) {
            memset(out, 0, size);
            return false;
        }
        memcpy((uint8_t *)out + done, line + offset, count);
        done += count;
    }
    return true;
}

uint64_t reader_word(struct reader *reader, uint64_t address)
{
    uint64_t word = 0;
    reader_copy(reader, &word, address, sizeof word);
    return word;
}

bool reader_has_text(struct reader *reader, uint64_t address, const char *text)
{
    char found[MAX_TEXT_BYTES];
    size_t size = strlen(text) + 1;
    return size <= sizeof found && reader_copy(reader, found, address, size) &&
           memcmp(found, text, size) == 0;
}

static void read_dynamic(struct reader *reader, struct reader_module *module, uint64_t address)
{
    Elf64_Dyn entry;
    for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES &&
                       reader_copy(reader, &entry, address + i * sizeof entry, sizeof entry) &&
                       entry.d_tag != DT_NULL;
         i++) {
        /* glibc's loader turns these into addresses, and musl's does not. */
        uint64_t table = entry.d_un.d_ptr;
        table += range_holds(module->range, table) ? 0 : module->bias;
        if (entry.d_tag == DT_GNU_HASH) {
            module->hash_table = table;
        } else if (entry.d_tag == DT_SYMTAB) {
            module->symbols = table;
        } else if (entry.d_tag == DT_STRTAB) {
            module->names = table;
        }
    }
}

bool reader_open_module(struct reader *reader, uint64_t start, struct reader_module *module)
{
    Elf64_Ehdr file;
    reader_copy(reader, &file, start, sizeof file);
    if (memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_phentsize != sizeof(Elf64_Phdr)) {
        return false;
    }
    *module = (struct reader_module){.range.start = start};
    uint64_t dynamic = 0;
    size_t data_count = 0;
    for (size_t i = 0; i < min_u64(file.e_phnum, MAX_SEGMENTS); i++) {
        Elf64_Phdr segment;
        reader_copy(reader, &segment, start + file.e_phoff + i * sizeof segment, sizeof segment);
        dynamic = segment.p_type == PT_DYNAMIC ? segment.p_vaddr : dynamic;
        if (segment.p_type != PT_LOAD) {
            continue;
        }
        if (module->range.end == 0) {
            module->bias = start - align_down(segment.p_vaddr, system_page_size());
        }
        module->range.end = module->bias + segment.p_vaddr + segment.p_memsz;
        if ((segment.p_flags & PF_W) != 0 && data_count < READER_DATA_SEGMENTS) {
            module->data[data_count++] =
                (struct range){module->bias + segment.p_vaddr, module->range.end};
        }
    }
    if (dynamic != 0) {
        read_dynamic(reader, module, module->bias + dynamic);
    }
    return module->hash_table != 0;
}

uint64_t reader_export(struct reader *reader, const struct reader_module *module, const char *name)
{
    struct {
        uint32_t buckets, first_symbol, filter_words, shift;
    } header;
    reader_copy(reader, &header, module->hash_table, sizeof header);
    if (header.buckets == 0) {
        return 0;
    }
    uint32_t hash = 5381;
    for (const char *letter = name; *letter != '\0'; letter++) {
        hash = hash * 33 + (unsigned char)*letter;
    }
    uint64_t buckets = module->hash_table + sizeof header + header.filter_words * sizeof(uint64_t);
    uint32_t first = 0;
    reader_copy(reader, &first, buckets + hash % header.buckets * sizeof first, sizeof first);
    uint32_t link = first == 0 || first < header.first_symbol;
    for (uint64_t i = first; (link & 1) == 0 && i - first < MAX_CHAIN_SYMBOLS; i++) {
        uint64_t place = header.buckets + i - header.first_symbol;
        reader_copy(reader, &link, buckets + place * sizeof link, sizeof link);
        Elf64_Sym symbol;
        if ((link | 1) == (hash | 1) &&
            reader_copy(reader, &symbol, module->symbols + i * sizeof symbol, sizeof symbol) &&
            symbol.st_shndx != SHN_UNDEF &&
            reader_has_text(reader, module->names + symbol.st_name, name)) {
            return module->bias + symbol.st_value;
        }
    }
    return 0;
}

static bool leads_out(const struct reader *reader, const struct reader_module *module,
                      uint64_t word)
{
    if (word == 0 || word % sizeof word != 0 || range_holds(module->range, word)) {
        return false;
    }
    const struct mapping *mapping = maps_find(reader->smaps, word);
    return mapping != NULL && mapping->rss_bytes > 0 && !mapping->executable &&
           mapping_is_anonymous(mapping);
}

void reader_scan_globals(struct reader *reader, const struct reader_module *module,
                         bool (*visit)(void *context, uint64_t pointer), void *context)
{
    for (size_t i = READER_DATA_SEGMENTS; i-- > 0;) {
        uint64_t end = align_down(module->data[i].end, sizeof(uint64_t));
        uint64_t bytes = min_u64(end - min_u64(module->data[i].start, end), MAX_SCANNED_BYTES);
        for (uint64_t back = sizeof(uint64_t); back <= bytes; back += sizeof(uint64_t)) {
            uint64_t word = reader_word(reader, end - back);
            if (leads_out(reader, module, word) && visit(context, word)) {
                return;
            }
        }
    }
}
