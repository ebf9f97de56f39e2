#include "common/heap/image.h"

#include <stdio.h>
#include <string.h>

#include "common/os/subject.h"
#include "common/os/system.h"
#include "common/text.h"

#define MAX_BYTES_TO_CODE GIB
#define MAX_SEGMENT_BYTES (1024 * GIB)

/* Reading the first page of just any mapped file could wait for a disk. */
static bool may_start_module(const struct maps *maps, size_t index)
{
    const struct mapping *first = &maps->list.items[index];
    if (first->offset != 0 || !first->readable || first->shared ||
        (first->inode == 0 && strcmp(first->path, "[vdso]") != 0)) {
        return false;
    }
    /* mprotect() can have split the part before the code into any number of mappings. */
    const struct mapping *end = maps->list.items + maps->list.count;
    for (const struct mapping *next = first;
         next < end && next->start - first->start < MAX_BYTES_TO_CODE &&
         (next->inode == first->inode || next->inode == 0);
         next++) {
        if (next->executable && next->inode == first->inode) {
            return true;
        }
    }
    return false;
}

static void read_build_id(struct image_module *module, const ElfW(Phdr) * segment)
{
    uint64_t at = module->bias + segment->p_vaddr;
    uint64_t end = at + segment->p_memsz;
    uint64_t unit = segment->p_align == 8 ? 8 : 4;
    while (at != 0 && range_holds(module->range, at) && end <= module->range.end &&
           at + sizeof(ElfW(Nhdr)) <= end) {
        ElfW(Nhdr) note;
        peek_copy(&note, at, sizeof note);
        uint64_t name = at + sizeof note;
        uint64_t bytes = align_up(name + note.n_namesz, unit);
        at = align_up(bytes + note.n_descsz, unit);
        if (at <= end && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
            note.n_descsz <= HEAP_BUILD_ID_DIGITS / 2 &&
            memcmp(peek_view(name, 4), "GNU", 4) == 0) {
            const uint8_t *id = peek_view(bytes, note.n_descsz);
            for (size_t i = 0; i < note.n_descsz; i++) {
                snprintf(module->build_id + 2 * i, 3, "%02x", id[i]);
            }
        }
    }
}

void image_read_build_id(struct image_module *module)
{
    for (size_t i = 0; i < module->header_count; i++) {
        if (module->headers[i].p_type == PT_NOTE) {
            read_build_id(module, &module->headers[i]);
        }
    }
}

static bool read_module(const struct maps *maps, const struct mapping *first,
                        struct image_module *module)
{
    ElfW(Ehdr) file;
    peek_copy(&file, first->start, sizeof file);
    if (memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_phentsize != sizeof(ElfW(Phdr)) ||
        file.e_phoff > first->end - first->start ||
        file.e_phoff + file.e_phnum * sizeof(ElfW(Phdr)) > first->end - first->start) {
        return false;
    }
    *module = (struct image_module){
        .range.start = first->start,
        .path = first->path,
        .headers = peek_keep(first->start + file.e_phoff, file.e_phnum * sizeof(ElfW(Phdr))),
        .header_count = file.e_phnum};
    if (module->headers == NULL) {
        return false;
    }
    for (size_t i = 0; i < module->header_count; i++) {
        const ElfW(Phdr) *segment = &module->headers[i];
        if (segment->p_type != PT_LOAD) {
            continue;
        }
        if (module->range.end == 0) {
            module->bias = first->start - align_down(segment->p_vaddr, system_page_size());
        }
        /* A library that the program merely maps as data has its code nowhere. */
        const struct mapping *mapped = maps_find(maps, module->bias + segment->p_vaddr);
        if (mapped == NULL || ((segment->p_flags & PF_X) != 0 && !mapped->executable) ||
            segment->p_memsz > MAX_SEGMENT_BYTES) {
            return false;
        }
        module->range.end = module->bias + segment->p_vaddr + segment->p_memsz;
    }
    image_read_build_id(module);
    return module->range.end > module->range.start;
}

/* Reading the map, or the list of the agent's memory, may allocate and so change both. They are
 * read again until no buffer has had to grow. */
static bool read_memory_map(struct image *image, struct error *err)
{
    struct maps *maps = &image->maps;
    size_t room = 0;
    do {
        room = maps->text.capacity + maps->list.capacity + image->agent_memory.capacity;
        if (!subject_read_maps(maps, "maps", err) ||
            !(subject_list_agent_memory(&image->agent_memory) || error_no_memory(err))) {
            return false;
        }
    } while (room != maps->text.capacity + maps->list.capacity + image->agent_memory.capacity);
    return true;
}

bool image_read(struct image *image, const struct host_threads *threads, struct error *err)
{
    image->threads = threads;
    if (!read_memory_map(image, err)) {
        return false;
    }
    uint64_t taken = 0;
    for (size_t i = 0; i < image->maps.list.count; i++) {
        struct image_module module;
        const struct mapping *first = &image->maps.list.items[i];
        /* The kernel leaves a gap between the loader's code and its data, and may fill it. */
        bool is_in_gap =
            first->start < taken &&
            strcmp(first->path, image->modules.items[image->modules.count - 1].path) != 0;
        if ((first->start >= taken || is_in_gap) && may_start_module(&image->maps, i) &&
            read_module(&image->maps, first, &module)) {
            if (is_in_gap) {
                image->modules.items[image->modules.count - 1].range.end = first->start;
            }
            taken = module.range.end;
            if (!ARRAY_PUSH(&image->modules, module)) {
                return error_no_memory(err);
            }
        }
    }
    return true;
}

uint64_t image_sum_tls(const struct image *image)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < image->modules.count; i++) {
        const struct image_module *module = &image->modules.items[i];
        for (const ElfW(Phdr) *segment = module->headers;
             segment < module->headers + module->header_count; segment++) {
            bytes += segment->p_type == PT_TLS ? segment->p_memsz + segment->p_align : 0;
        }
    }
    return bytes;
}
