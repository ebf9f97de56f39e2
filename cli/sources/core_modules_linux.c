/* A core has a module's first page, with its program headers and build id, and its written data.
 * Its code, constants and symbol tables are in the file.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/sources/core_linux.h"
#include "cli/symbols/files.h"
#include "cli/symbols/places.h"
#include "common/text.h"

enum {
    MAX_HEADERS = 64,
    MAX_MODULES = 8192,
    NOTE_BYTES = 1024,
    NAMED_FILES = 6
};

struct headers {
    size_t count;
    Elf64_Phdr items[MAX_HEADERS];
};

struct module {
    struct core_mapping *first;
    struct headers headers;
    uint64_t bias;
    uint64_t end;
    char build_id[HEAP_BUILD_ID_DIGITS + 1];
    bool is_program;
};

/* The file is `size` bytes at `offset` in `fd`. */
static bool read_headers(int fd, uint64_t offset, uint64_t size, struct headers *headers)
{
    Elf64_Ehdr file;
    headers->count = 0;
    if (size < sizeof file || pread(fd, &file, sizeof file, (off_t)offset) != sizeof file ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_machine != core_machine ||
        file.e_phentsize != sizeof(Elf64_Phdr) || file.e_phnum > MAX_HEADERS) {
        return false;
    }
    size_t bytes = file.e_phnum * sizeof(Elf64_Phdr);
    if (file.e_phoff > size || bytes > size - file.e_phoff ||
        pread(fd, headers->items, bytes, (off_t)(offset + file.e_phoff)) != (ssize_t)bytes) {
        return false;
    }
    headers->count = file.e_phnum;
    return headers->count > 0;
}

static bool locate(const struct core *core, struct module *module)
{
    bool has_code = false;
    module->end = 0;
    for (size_t i = 0; i < module->headers.count; i++) {
        const Elf64_Phdr *segment = &module->headers.items[i];
        if (segment->p_type != PT_LOAD) {
            continue;
        }
        if (segment->p_memsz >= CORE_ADDRESS_LIMIT || segment->p_vaddr >= CORE_ADDRESS_LIMIT) {
            return false;
        }
        if (module->end == 0) {
            module->bias =
                module->first->map.start - align_down(segment->p_vaddr, core->page_bytes);
        }
        /* A library that the program merely maps as data has its segments elsewhere. */
        uint64_t start = module->bias + segment->p_vaddr;
        const struct core_mapping *mapping = core_find_mapping(core, start);
        bool is_code = (segment->p_flags & PF_X) != 0;
        if (segment->p_filesz > 0 &&
            (mapping == NULL || (is_code && mapping->has_header && !mapping->map.executable) ||
             (!mapping->has_header &&
              mapping->map.offset + (start - mapping->map.start) != segment->p_offset))) {
            return false;
        }
        has_code = has_code || is_code;
        module->end = start + segment->p_memsz;
    }
    return has_code && module->end > module->first->map.start;
}

static void read_build_id(const struct core *core, struct module *module, const Elf64_Phdr *segment)
{
    unsigned char notes[NOTE_BYTES];
    uint64_t size = core_read(core, module->bias + segment->p_vaddr, notes,
                              min_u64(segment->p_filesz, sizeof notes));
    uint64_t unit = segment->p_align == 8 ? 8 : 4;
    for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) + sizeof "GNU" <= size;) {
        Elf64_Nhdr note;
        memcpy(&note, notes + at, sizeof note);
        bool is_id = note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= HEAP_BUILD_ID_DIGITS / 2 &&
                     memcmp(notes + at + sizeof note, "GNU", sizeof "GNU") == 0;
        uint64_t bytes = align_up(at + sizeof note + note.n_namesz, unit);
        for (size_t i = 0; is_id && bytes + note.n_descsz <= size && i < note.n_descsz; i++) {
            snprintf(module->build_id + 2 * i, 3, "%02x", notes[bytes + i]);
        }
        at = align_up(bytes + note.n_descsz, unit);
    }
}

/* A separate debug file has the module's build id too, but other headers and none of its bytes. */
static int keep_if_same(int fd, const struct module *module)
{
    struct headers own;
    if (fd >= 0 && (!read_headers(fd, 0, UINT32_MAX, &own) || own.count != module->headers.count ||
                    memcmp(own.items, module->headers.items, own.count * sizeof *own.items) != 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

static int open_file(const struct core *core, struct module *module)
{
    for (size_t i = 0; i < module->headers.count; i++) {
        if (module->headers.items[i].p_type == PT_NOTE) {
            read_build_id(core, module, &module->headers.items[i]);
        }
    }
    const char *path = module->first->map.path;
    struct heap_module wanted = {.path = (char *)path, .build_id = module->build_id};
    return keep_if_same(module->build_id[0] != '\0' ? files_open_loadable(0, &wanted)
                                                    : files_open_given(path),
                        module);
}

static void note_lacking(struct core *core, const struct module *module)
{
    const char *path = module->first->map.path;
    if (core->lacking_file_count++ >= NAMED_FILES) {
        return;
    }
    struct buffer name = {0};
    text_append_printable(&name, path, min_u64(strlen(path), 200));
    buffer_printf(&core->lacking_files, "%s%s", core->lacking_files.size > 0 ? ", " : "",
                  text_base_name(buffer_text(&name)));
    buffer_printf(&core->lacks, "%s %s%s, so its names, types and frames are unknown; give %s\n",
                  buffer_text(&name),
                  module->build_id[0] != '\0' ? "was not found with the build id "
                                              : "has no build id in the core to check it by",
                  module->build_id, module->is_program ? "--exe FILE" : "--sysroot DIR");
    buffer_free(&name);
}

static const Elf64_Phdr *segment_of(const struct module *module, const struct mapping *mapping)
{
    const Elf64_Phdr *found = NULL;
    for (size_t i = 0; i < module->headers.count; i++) {
        const Elf64_Phdr *segment = &module->headers.items[i];
        uint64_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && start < mapping->end &&
            mapping->start < start + segment->p_memsz) {
            found = segment;
        }
    }
    return found;
}

static void adopt_mappings(struct core *core, const struct module *module, int fd)
{
    const struct core_mapping *end = core->mappings.items + core->mappings.count;
    uint64_t inode = module->first->map.inode;
    struct stat file;
    uint64_t size = fd >= 0 && fstat(fd, &file) == 0 ? (uint64_t)file.st_size : 0;
    for (struct core_mapping *mapping = module->first;
         mapping < end && mapping->map.start < module->end; mapping++) {
        const Elf64_Phdr *segment = segment_of(module, &mapping->map);
        if (segment != NULL && (segment->p_flags & PF_W) != 0) {
            mapping->data_end =
                align_up(module->bias + segment->p_vaddr + segment->p_memsz, core->page_bytes);
        }
        if (mapping->map.inode != inode) {
            /* It is common that a library never writes to any of its zeroed data. */
            mapping->is_unwritten = !module->is_program && mapping->map.inode == 0 &&
                                    mapping->stated_bytes == 0 && segment != NULL &&
                                    mapping[-1].map.inode == inode &&
                                    mapping->map.end == align_up(module->end, core->page_bytes);
            continue;
        }
        mapping->is_in_module = true;
        mapping->map.shared = false;
        mapping->fd = fd;
        mapping->file_bytes = size - min_u64(size, mapping->map.offset);
        if (!mapping->has_header) {
            mapping->map.readable = segment != NULL;
            mapping->map.writable = segment != NULL && (segment->p_flags & PF_W) != 0;
            mapping->map.executable = segment != NULL && (segment->p_flags & PF_X) != 0;
        }
    }
}

/* Without its first page, only the user's word shows that a file is the module's. */
static int open_unseen(const struct core *core, struct module *module)
{
    int fd = files_open_given(module->first->map.path);
    if (fd >= 0 && !(read_headers(fd, 0, UINT32_MAX, &module->headers) && locate(core, module))) {
        close(fd);
        return -1;
    }
    return fd;
}

static bool has_code(const struct core *core, const struct core_mapping *first)
{
    const struct core_mapping *end = core->mappings.items + core->mappings.count;
    for (const struct core_mapping *next = first;
         next < end && next < first + MAX_HEADERS && next->map.inode == first->map.inode; next++) {
        if (next->map.executable) {
            return !first->map.shared;
        }
    }
    return false;
}

static bool refuse_program(const struct core *core, const struct module *module, struct error *err)
{
    error_set(err, ERROR_BAD_FILE, "%.150s is not the program of %.150s, or cannot be read",
              places_get()->program, core->path);
    return error_hint(err, "the core is of %.150s%s%s", module->first->map.path,
                      module->build_id[0] != '\0' ? " with the build id " : "", module->build_id);
}

static bool take_module(struct core *core, struct core_mapping *first, uint64_t program_inode,
                        struct error *err)
{
    struct module module = {.first = first, .is_program = first->map.inode == program_inode};
    bool is_seen = first->stored_bytes > 0;
    if (is_seen &&
        !(read_headers(core->fd, first->core_offset, first->stored_bytes, &module.headers) &&
          locate(core, &module))) {
        return true;
    }
    int fd = is_seen ? open_file(core, &module) : open_unseen(core, &module);
    if (fd >= 0 && !ARRAY_PUSH(&core->module_fds, fd)) {
        close(fd);
        return error_no_memory(err);
    }
    if (module.is_program && places_get()->program != NULL && is_seen &&
        !files_is_given_program(fd)) {
        return refuse_program(core, &module, err);
    }
    if (fd < 0 && (is_seen || module.is_program || has_code(core, first))) {
        note_lacking(core, &module);
    }
    if (fd >= 0 || is_seen) {
        adopt_mappings(core, &module, fd);
    }
    if (module.is_program && core->program.end == 0) {
        core->program = (struct range){first->map.start, module.end};
    }
    return true;
}

bool core_find_modules(struct core *core, struct error *err)
{
    const struct core_mapping *program = core_find_mapping(core, core->source.program_headers);
    uint64_t program_inode = program != NULL ? program->map.inode : 0;
    places_name_program(program_inode != 0 ? program->map.path : NULL);
    size_t count = 0;
    for (size_t i = 0; i < core->mappings.count && count < MAX_MODULES; i++) {
        struct core_mapping *first = &core->mappings.items[i];
        if (first->map.inode == 0 || first->map.offset != 0 || first->is_in_module) {
            continue;
        }
        if (!take_module(core, first, program_inode, err)) {
            return false;
        }
        count += first->is_in_module ? 1 : 0;
    }
    if (core->lacking_file_count > NAMED_FILES) {
        buffer_printf(&core->lacks, "the files of %zu more libraries were not found\n",
                      core->lacking_file_count - NAMED_FILES);
    }
    return true;
}
