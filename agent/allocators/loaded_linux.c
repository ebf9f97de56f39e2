#include "agent/allocators/loaded.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "agent/allocators/errand.h"
#include "agent/runtime/file_call.h"
#include "agent/runtime/guest.h"
#include "agent/runtime/keepalive.h"
#include "common/heap/dynamic.h"
#include "common/memory.h"
#include "common/os/proc.h"
#include "common/units.h"

enum {
    PIECE_BYTES = 96 * 1024, /* a whole number of symbols */
    PIPE_BYTES = 4096,
    COMPARED_BYTES = 1024, /* the headers and the build id */
    MAX_DYNAMIC_ENTRIES = 4096,
    MAX_MATCHES = 16
};

/* Reading constants or code in memory makes them resident, so without the file only few are read.
 */
#define MAX_BYTES_FROM_MEMORY (4 * MIB)
#define MAX_BYTES (512 * MIB)
#define NOT_IN_FILE UINT64_MAX

static bool read_memory(const struct loaded *module, uint64_t address, void *out, size_t size)
{
    for (size_t done = 0; done < size; done += PIPE_BYTES) {
        if (!peek_pipe_read(&module->pipe, address + done, (char *)out + done,
                            min_u64(size - done, PIPE_BYTES))) {
            return false;
        }
    }
    return true;
}

/* All modules share it, or each on a file system that hangs would cost a wait and a thread. */
static struct file_place place_of_modules(void)
{
    return file_place_named("modules", FILE_PATIENCE_MS);
}

static bool read_file(const struct loaded *module, uint64_t offset, void *out, size_t size)
{
    errno = 0;
    return file_call(place_of_modules(), SYS_pread64,
                     (file_arguments){FILE_NUMBER(module->file), FILE_OUT(out, size),
                                      FILE_NUMBER(size), FILE_NUMBER(offset)}) == (long)size;
}

static void close_file(struct loaded *module)
{
    if (module->file >= 0) {
        file_close(place_of_modules(), module->file);
    }
    module->file = -1;
}

/* The name may lead to a newer version by now. False if its file system does not answer, since to
 * read the module's memory instead would then wait too. */
static bool open_file(struct loaded *module, uint64_t base, const char *path)
{
    bool is_program = range_holds(module->range, getauxval(AT_PHDR));
    char mapped[COMPARED_BYTES];
    char stored[COMPARED_BYTES];
    module->file = file_open(place_of_modules(), AT_FDCWD, is_program ? PROC_SELF "/exe" : path,
                             O_RDONLY | O_NONBLOCK | O_NOCTTY);
    bool is_read = module->file >= 0 && read_file(module, 0, stored, sizeof stored);
    bool has_hung = !is_read && errno == ETIME;
    if (!is_read || !read_memory(module, base, mapped, sizeof mapped) ||
        memcmp(mapped, stored, sizeof mapped) != 0) {
        close_file(module);
    }
    return !has_hung;
}

static bool read_headers(struct loaded *module, uint64_t base)
{
    const ElfW(Ehdr) *header = &module->header;
    if (!read_memory(module, base, &module->header, sizeof *header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_phnum > LOADED_MAX_SEGMENTS ||
        !read_memory(module, base + header->e_phoff, module->segments,
                     header->e_phnum * sizeof module->segments[0])) {
        return false;
    }
    struct dl_phdr_info info = {.dlpi_phdr = module->segments, .dlpi_phnum = header->e_phnum};
    info.dlpi_addr = base - dynamic_extent(&info).start;
    module->bias = info.dlpi_addr;
    module->range = dynamic_extent(&info);
    return true;
}

enum loaded_status loaded_open(struct loaded *module, uint64_t base, const char *path)
{
    struct error unknown;
    *module = (struct loaded){.file = -1};
    if (!peek_pipe_open(&module->pipe, &unknown)) {
        return LOADED_FAILED;
    }
    if (!read_headers(module, base)) {
        loaded_close(module);
        return LOADED_NO_MODULE;
    }
    if (loaded_has_segment(module, PT_TLS) && !open_file(module, base, path)) {
        loaded_close(module);
        return LOADED_FAILED;
    }
    return LOADED_OPEN;
}

void loaded_close(struct loaded *module)
{
    peek_pipe_close(&module->pipe);
    close_file(module);
}

static const ElfW(Phdr) * find_segment(const struct loaded *module, uint32_t type)
{
    for (size_t i = 0; i < module->header.e_phnum; i++) {
        if (module->segments[i].p_type == type) {
            return &module->segments[i];
        }
    }
    return NULL;
}

bool loaded_has_segment(const struct loaded *module, uint32_t type)
{
    return find_segment(module, type) != NULL;
}

static bool is_too_large(const struct loaded *module, uint64_t bytes, uint64_t offset)
{
    bool adds_no_rss = module->file >= 0 || offset == NOT_IN_FILE;
    return bytes > (adds_no_rss ? MAX_BYTES : MAX_BYTES_FROM_MEMORY);
}

/* `offset` is where the file has the start of `range`, or NOT_IN_FILE. */
static bool scan_range(const struct loaded *module, struct range range, uint64_t offset,
                       loaded_visitor *visit, void *context)
{
    bool has_file = module->file >= 0 && offset != NOT_IN_FILE;
    if (is_too_large(module, range.end - range.start, offset)) {
        return true;
    }
    unsigned char *bytes = memory_alloc(PIECE_BYTES + LOADED_OVERLAP_BYTES);
    struct error cancelled;
    bool ok = bytes != NULL;
    for (uint64_t at = range.start; ok && at < range.end; at += PIECE_BYTES) {
        size_t size = min_u64(PIECE_BYTES + LOADED_OVERLAP_BYTES, range.end - at);
        if (has_file ? !read_file(module, offset + at - range.start, bytes, size)
                     : !read_memory(module, at, bytes, size)) {
            ok = !has_file || errno != ETIME;
            break;
        }
        visit(context, &(struct loaded_piece){bytes, size, min_u64(size, PIECE_BYTES), at, range});
        ok = guest_is(GUEST_ERRANDS) ? errand_progress(&cancelled) : !keepalive_must_leave();
    }
    memory_free(bytes);
    return ok;
}

static bool has_part(const ElfW(Phdr) * segment, enum loaded_part part)
{
    bool is_code = (segment->p_flags & PF_X) != 0;
    if ((segment->p_flags & PF_W) != 0 || part == LOADED_DATA) {
        return (segment->p_flags & PF_W) != 0 && part == LOADED_DATA;
    }
    /* Constants lie among the code only where that starts the file. */
    return part == LOADED_CODE ? is_code : !is_code || segment->p_offset == 0;
}

bool loaded_skips_constants(const struct loaded *module)
{
    for (size_t i = 0; i < module->header.e_phnum; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        if (segment->p_type == PT_LOAD && has_part(segment, LOADED_CONSTANTS) &&
            is_too_large(module, segment->p_filesz, segment->p_offset)) {
            return true;
        }
    }
    return false;
}

bool loaded_scan(const struct loaded *module, enum loaded_part part, loaded_visitor *visit,
                 void *context)
{
    bool ok = true;
    for (size_t i = 0; ok && i < module->header.e_phnum; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        uint64_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && has_part(segment, part)) {
            ok = scan_range(module, (struct range){start, start + segment->p_filesz},
                            part == LOADED_DATA ? NOT_IN_FILE : segment->p_offset, visit, context);
        }
    }
    return ok;
}

struct name_search {
    const char *name;
    uint64_t matches[MAX_MATCHES]; /* offsets in the table of strings */
    size_t count;
    uint64_t value;
    bool is_ambiguous;
};

static void match_names(void *context, const struct loaded_piece *piece)
{
    struct name_search *search = context;
    const unsigned char *end = piece->bytes + piece->size;
    size_t size = strlen(search->name) + 1;
    for (const unsigned char *at = piece->bytes;
         search->count < MAX_MATCHES &&
         (at = memmem(at, (size_t)(end - at), search->name, size)) != NULL;
         at++) {
        search->matches[search->count++] =
            piece->address - piece->segment.start + (uint64_t)(at - piece->bytes);
    }
}

static struct range find_dynamic_names(const struct loaded *module)
{
    const ElfW(Phdr) *segment = find_segment(module, PT_DYNAMIC);
    struct dynamic tables = {.bias = module->bias, .extent = module->range};
    ElfW(Dyn) entry = {.d_tag = DT_NEEDED};
    for (size_t i = 0; segment != NULL && i < MAX_DYNAMIC_ENTRIES && entry.d_tag != DT_NULL &&
                       read_memory(module, module->bias + segment->p_vaddr + i * sizeof entry,
                                   &entry, sizeof entry);
         i++) {
        if (entry.d_tag == DT_STRTAB || entry.d_tag == DT_STRSZ) {
            tables.values[entry.d_tag] = entry.d_un.d_val;
        }
    }
    uint64_t start = dynamic_table(&tables, tables.values[DT_STRTAB]);
    return (struct range){start, start + tables.values[DT_STRSZ]};
}

bool loaded_mentions(const struct loaded *module, const char *name, bool *is_whole)
{
    struct range names = find_dynamic_names(module);
    struct name_search search = {.name = name};
    for (size_t i = 0; i < module->header.e_phnum; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        uint64_t within = names.start - module->bias - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && within < segment->p_filesz) {
            *is_whole &=
                scan_range(module, names, segment->p_offset + within, match_names, &search);
        }
    }
    return search.count > 0;
}

static void match_symbols(void *context, const struct loaded_piece *piece)
{
    struct name_search *search = context;
    ElfW(Sym) symbol;
    for (size_t at = 0; at + sizeof symbol <= piece->own_size; at += sizeof symbol) {
        memcpy(&symbol, piece->bytes + at, sizeof symbol);
        for (size_t i = 0; i < search->count; i++) {
            if (symbol.st_name == search->matches[i] && symbol.st_shndx != SHN_UNDEF &&
                ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) {
                search->is_ambiguous |= search->value != 0 && search->value != symbol.st_value;
                search->value = symbol.st_value;
            }
        }
    }
}

static bool read_section(const struct loaded *module, uint64_t index, ElfW(Shdr) * section)
{
    return index < module->header.e_shnum &&
           read_file(module, module->header.e_shoff + index * sizeof *section, section,
                     sizeof *section);
}

static bool scan_section(const struct loaded *module, const ElfW(Shdr) * section,
                         loaded_visitor *visit, struct name_search *search)
{
    return scan_range(module, (struct range){0, section->sh_size}, section->sh_offset, visit,
                      search);
}

uint64_t loaded_find_local(const struct loaded *module, const char *name)
{
    struct name_search search = {.name = name};
    ElfW(Shdr) symbols = {0};
    ElfW(Shdr) names;
    for (uint64_t i = 0; symbols.sh_type != SHT_SYMTAB; i++) {
        if (!read_section(module, i, &symbols)) {
            return 0;
        }
    }
    if (!read_section(module, symbols.sh_link, &names) ||
        !scan_section(module, &names, match_names, &search) || search.count == 0) {
        return 0;
    }
    if (!scan_section(module, &symbols, match_symbols, &search) || search.value == 0 ||
        search.is_ambiguous) {
        return 0;
    }
    uint64_t address = module->bias + search.value;
    return range_holds(module->range, address) ? address : 0;
}
