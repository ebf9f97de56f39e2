/* Reads a core's segments and notes, as the kernel's fs/binfmt_elf.c and gdb's linux-tdep.c write
 * them.
 */
#include <gelf.h>
#include <stdio.h>
#include <string.h>
#include <sys/procfs.h>
#include <unistd.h>

#include "cli/sources/core_linux.h"
#include "common/os/system.h"
#include "common/units.h"

enum {
    MAX_SEGMENTS = 1 << 21,
    MAX_THREADS = 1 << 17
};

#define MAX_NOTE_BYTES (512 * MIB)

static bool damaged(const struct core *core, const char *what, struct error *err)
{
    return error_set(err, ERROR_BAD_FILE, "%.200s is damaged or cut short: %s", core->path, what);
}

static const char *machine_name(unsigned machine)
{
    static const char *const names[] = {
        [EM_X86_64] = "x86-64", [EM_AARCH64] = "aarch64", [EM_PPC64] = "ppc64",
        [EM_S390] = "s390x",    [EM_RISCV] = "RISC-V",    [EM_MIPS] = "MIPS"};
    return machine < COUNT_OF(names) && names[machine] != NULL ? names[machine]
                                                               : "another architecture";
}

/* libelf allocates for each section as soon as it opens a file, so this comes before it. */
static bool check_kind(const struct core *core, struct error *err)
{
    Elf64_Ehdr file = {0};
    Elf64_Shdr counts = {0};
    ssize_t got = pread(core->fd, &file, sizeof file, 0);
    bool is_swapped = file.e_ident[EI_DATA] == ELFDATA2MSB;
    unsigned type = is_swapped ? __builtin_bswap16(file.e_type) : file.e_type;
    if (memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || type != ET_CORE) {
        return error_set(err, ERROR_BAD_FILE, "%.200s is not a core file", core->path);
    }
    if (got != sizeof file) {
        return damaged(core, "it has no whole header", err);
    }
    if (file.e_ident[EI_CLASS] != ELFCLASS64) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "%.200s is of a 32-bit process; hpcmd reads only 64-bit ones", core->path);
    }
    if (is_swapped || file.e_machine != core_machine) {
        error_set(err, ERROR_UNSUPPORTED, "%.200s was written on %s, and this hpcmd is for %s",
                  core->path,
                  machine_name(is_swapped ? __builtin_bswap16(file.e_machine) : file.e_machine),
                  machine_name(core_machine));
        return error_hint(err, "read it on a machine of its own kind");
    }
    /* With 65,535 segments or more, the first section has the counts. */
    bool has_counts = file.e_shoff != 0 && file.e_shoff < core->size &&
                      pread(core->fd, &counts, sizeof counts, (off_t)file.e_shoff) == sizeof counts;
    if (file.e_phnum == PN_XNUM && !has_counts) {
        return damaged(core, "the count of its segments, which is at its end, is missing", err);
    }
    return (counts.sh_size <= MAX_SEGMENTS && counts.sh_info <= MAX_SEGMENTS) ||
           damaged(core, "it claims too many segments", err);
}

static bool is_plausible(uint64_t start, uint64_t end)
{
    return start < end && end <= CORE_ADDRESS_LIMIT && (start | end) % system_page_size() == 0;
}

static bool take_segment(struct core *core, const GElf_Phdr *segment, struct error *err)
{
    struct core_mapping mapping = {.map = {.start = segment->p_vaddr,
                                           .end = segment->p_vaddr + segment->p_memsz,
                                           .path = "",
                                           .readable = (segment->p_flags & PF_R) != 0,
                                           .writable = (segment->p_flags & PF_W) != 0,
                                           .executable = (segment->p_flags & PF_X) != 0},
                                   .core_offset = segment->p_offset,
                                   .stated_bytes = segment->p_filesz,
                                   .fd = -1,
                                   .has_header = true};
    /* The kernel's own page, [vsyscall], is up there. */
    if (segment->p_vaddr >= CORE_ADDRESS_LIMIT) {
        return true;
    }
    if (!is_plausible(mapping.map.start, mapping.map.end) || segment->p_filesz > segment->p_memsz ||
        segment->p_offset > CORE_ADDRESS_LIMIT) {
        return damaged(core, "a segment has an impossible place or size", err);
    }
    if (segment->p_filesz > 0) {
        core->stated_size = max_u64(core->stated_size, segment->p_offset + segment->p_filesz);
    }
    uint64_t room = core->size - min_u64(core->size, segment->p_offset);
    mapping.stored_bytes =
        room >= segment->p_filesz ? segment->p_filesz : align_down(room, system_page_size());
    return ARRAY_PUSH(&core->mappings, mapping) || error_no_memory(err);
}

static bool take_thread(struct core *core, const void *data, size_t size, struct error *err)
{
    struct elf_prstatus status;
    if (size != sizeof status || core->source.threads.list.count == MAX_THREADS) {
        return damaged(core, "a thread's registers are not as Linux writes them", err);
    }
    memcpy(&status, data, size);
    struct host_thread thread = {
        .tid = status.pr_pid, .proc_tid = status.pr_pid, .position = POSITION_EXACT};
    /* A core has no names of threads, and a list of holders needs one. */
    snprintf(thread.name, sizeof thread.name, "tid %d", thread.tid);
    _Static_assert(sizeof status.pr_reg == sizeof thread.registers.general, "as ptrace has them");
    memcpy(&thread.registers.general, status.pr_reg, sizeof status.pr_reg);
    return ARRAY_PUSH(&core->source.threads.list, thread) || error_no_memory(err);
}

static void take_auxiliary_vector(struct core *core, const char *data, size_t size)
{
    for (Elf64_auxv_t entry; size >= sizeof entry; data += sizeof entry, size -= sizeof entry) {
        memcpy(&entry, data, sizeof entry);
        if (entry.a_type == AT_PHDR) {
            core->source.program_headers = entry.a_un.a_val;
        } else if (entry.a_type == AT_PAGESZ) {
            core->page_bytes = entry.a_un.a_val;
        } else if (entry.a_type == AT_RANDOM) {
            core->stack_address = entry.a_un.a_val;
        } else if (entry.a_type == AT_SYSINFO_EHDR) {
            core->vdso_address = entry.a_un.a_val;
        }
    }
}

/* A count and the unit of offsets, three words for each mapping, and then as many paths. */
static bool take_files(struct core *core, const char *data, size_t size, struct error *err)
{
    uint64_t head[2] = {0};
    uint64_t entry[3];
    memcpy(head, data, min_u64(size, sizeof head));
    if (size < sizeof head || head[0] > (size - sizeof head) / sizeof entry ||
        core->names != NULL) {
        return damaged(core, "its list of mapped files makes no sense", err);
    }
    size_t name_bytes = size - sizeof head - head[0] * sizeof entry;
    core->names = memory_alloc(name_bytes + 1);
    if (core->names == NULL || !ARRAY_RESERVE(&core->files, head[0])) {
        return error_no_memory(err);
    }
    memcpy(core->names, data + size - name_bytes, name_bytes);
    for (size_t i = 0, at = 0; i < head[0] && at < name_bytes; i++) {
        memcpy(entry, data + sizeof head + i * sizeof entry, sizeof entry);
        struct mapping file = {.start = entry[0],
                               .end = entry[1],
                               .offset = entry[2] * head[1],
                               .path = core->names + at};
        at += strlen(file.path) + 1;
        if (is_plausible(file.start, file.end) && file.offset < CORE_ADDRESS_LIMIT) {
            core->files.items[core->files.count++] = file;
        }
    }
    return true;
}

static bool take_note(struct core *core, unsigned type, const char *data, size_t size,
                      struct error *err)
{
    struct host_threads *threads = &core->source.threads;
    if (type == NT_PRSTATUS) {
        return take_thread(core, data, size, err);
    }
    if (type == NT_FILE) {
        return take_files(core, data, size, err);
    }
    if (type == NT_AUXV) {
        take_auxiliary_vector(core, data, size);
    } else if (type == NT_PRPSINFO && size == sizeof(struct elf_prpsinfo)) {
        memcpy(&threads->pid, data + offsetof(struct elf_prpsinfo, pr_pid), sizeof threads->pid);
    } else if (threads->list.count > 0) {
        core_take_registers(&threads->list.items[threads->list.count - 1], type, data, size);
    }
    return true;
}

static bool take_notes(struct core *core, Elf *elf, const GElf_Phdr *segment, struct error *err)
{
    Elf_Data *notes =
        elf_getdata_rawchunk(elf, (int64_t)segment->p_offset, segment->p_filesz, ELF_T_NHDR);
    if (notes == NULL) {
        return damaged(core, "its notes, which have the threads and the files, are missing", err);
    }
    GElf_Nhdr note;
    size_t name_at = 0;
    size_t data_at = 0;
    for (size_t at = 0; (at = gelf_getnote(notes, at, &note, &name_at, &data_at)) > 0;) {
        const char *bytes = notes->d_buf;
        char owner[8] = "";
        memcpy(owner, bytes + name_at, min_u64(note.n_namesz, sizeof owner - 1));
        core->is_from_gdb = core->is_from_gdb || strcmp(owner, "GDB") == 0;
        if ((strcmp(owner, "CORE") == 0 || strcmp(owner, "LINUX") == 0) &&
            !take_note(core, note.n_type, bytes + data_at, note.n_descsz, err)) {
            return false;
        }
    }
    return true;
}

static bool check_notes(struct core *core, struct error *err)
{
    struct host_threads *threads = &core->source.threads;
    if (threads->list.count == 0 || core->page_bytes == 0) {
        return error_set(err, ERROR_BAD_FILE,
                         "%.200s is damaged, or no core of a Linux process: it has no %s",
                         core->path, threads->list.count == 0 ? "threads" : "auxiliary vector");
    }
    if (core->page_bytes != system_page_size()) {
        error_set(err, ERROR_UNSUPPORTED,
                  "%.200s was written with pages of %s, and this machine has pages of %s",
                  core->path, units_bytes(core->page_bytes).text,
                  units_bytes(system_page_size()).text);
        return error_hint(err, "read it on a machine of its own kind");
    }
    threads->pid = threads->pid > 0 ? threads->pid : threads->list.items[0].tid;
    threads->proc_pid = threads->pid;
    return threads->pid > 0 || damaged(core, "it has no pid", err);
}

static bool take_all(struct core *core, Elf *elf, unsigned type, struct error *err)
{
    size_t count = 0;
    uint64_t note_bytes = 0;
    bool ok = elf != NULL && elf_getphdrnum(elf, &count) == 0 && count > 0;
    for (size_t i = 0; ok && i < count; i++) {
        GElf_Phdr segment;
        ok = gelf_getphdr(elf, (int)i, &segment) != NULL;
        if (!ok || segment.p_type != type) {
            continue;
        }
        /* libelf keeps each set of notes, and looks through all of them for the next. */
        note_bytes += type == PT_NOTE ? min_u64(segment.p_filesz, GIB) + MIB : 0;
        if (note_bytes > MAX_NOTE_BYTES) {
            return damaged(core, "its notes are too large", err);
        }
        if (!(type == PT_NOTE ? take_notes(core, elf, &segment, err)
                              : take_segment(core, &segment, err))) {
            return false;
        }
    }
    return ok || damaged(core, "its list of segments cannot be read", err);
}

bool core_read_headers(struct core *core, struct error *err)
{
    if (!check_kind(core, err)) {
        return false;
    }
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(core->fd, ELF_C_READ, NULL);
    /* The notes come first, since they tell the size of a page. */
    bool ok = take_all(core, elf, PT_NOTE, err) && check_notes(core, err) &&
              take_all(core, elf, PT_LOAD, err);
    elf_end(elf);
    uint64_t stored_bytes = 0;
    for (size_t i = 0; ok && i < core->mappings.count; i++) {
        stored_bytes += core->mappings.items[i].stored_bytes;
        ok = stored_bytes <= core->size || damaged(core, "its segments overlap", err);
    }
    return ok;
}
