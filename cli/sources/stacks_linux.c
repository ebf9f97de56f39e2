/* Unwinds a source's threads with libdw, which gets registers, memory and modules from here.
 *
 * A module is reported only when a frame lies in it. Its tables come from its file, since those of
 * a static program can be found only by its sections. Without a file, as for the vDSO, they come
 * from the process's memory.
 */
#include "common/heap/stacks.h"

#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>

#include "cli/sources/dwarf_registers.h"
#include "cli/symbols/files.h"
#include "common/os/subject.h"
#include "common/units.h"

#define MAX_COPIED_BYTES (64 * MIB)

struct unwinding {
    const struct image *image;
    const struct host_thread *thread;
    struct stack *stack;
    Dwfl *session;
    ARRAY(char *) copies;
    bool missed_memory; /* in the last step */
};

static const ElfW(Phdr) * find_tables_segment(const struct image_module *module)
{
    const ElfW(Phdr) *end = module->headers + module->header_count;
    const ElfW(Phdr) *tables = module->headers;
    while (tables < end && tables->p_type != PT_GNU_EH_FRAME) {
        tables++;
    }
    for (const ElfW(Phdr) *segment = module->headers; tables < end && segment < end; segment++) {
        if (segment->p_type == PT_LOAD && tables->p_vaddr - segment->p_vaddr < segment->p_filesz) {
            return segment;
        }
    }
    return NULL;
}

/* Makes a file of the module's headers and the segment that has its unwind tables. */
static Elf *copy_from_memory(struct unwinding *unwinding, const struct image_module *module)
{
    const ElfW(Phdr) *segment = find_tables_segment(module);
    if (segment == NULL || segment->p_offset > GIB || segment->p_filesz > MAX_COPIED_BYTES ||
        !peek_is_readable(module->bias + segment->p_vaddr + segment->p_filesz - 1)) {
        return NULL;
    }
    ElfW(Ehdr) file;
    peek_copy(&file, module->range.start, sizeof file);
    size_t header_bytes = module->header_count * sizeof *module->headers;
    file.e_phoff = align_up(segment->p_offset + segment->p_filesz + sizeof file, sizeof(uint64_t));
    file.e_shoff = file.e_shnum = file.e_shstrndx = 0;
    char *copy = memory_alloc(file.e_phoff + header_bytes);
    if (copy == NULL || !ARRAY_PUSH(&unwinding->copies, copy)) {
        memory_free(copy);
        return NULL;
    }
    peek_copy(copy + segment->p_offset, module->bias + segment->p_vaddr, segment->p_filesz);
    memcpy(copy, &file, sizeof file);
    memcpy(copy + file.e_phoff, module->headers, header_bytes);
    return elf_memory(copy, file.e_phoff + header_bytes);
}

static int find_file(Dwfl_Module *handle, void **context, const char *name, Dwarf_Addr base,
                     char **path, Elf **elf)
{
    (void)handle;
    (void)name;
    (void)path;
    struct unwinding *unwinding = *context;
    const struct image_module *module = image_find_module(unwinding->image, base);
    if (module == NULL) {
        return -1;
    }
    int fd = files_open_loadable(subject_get().pid,
                                 &(struct heap_module){.start = module->range.start,
                                                       .path = (char *)module->path,
                                                       .build_id = (char *)module->build_id});
    *elf = fd < 0 ? copy_from_memory(unwinding, module) : NULL;
    return fd;
}

static int find_no_debug_file(Dwfl_Module *handle, void **context, const char *name,
                              Dwarf_Addr base, const char *path, const char *link,
                              GElf_Word checksum, char **found_path)
{
    (void)handle;
    (void)context;
    (void)name;
    (void)base;
    (void)path;
    (void)link;
    (void)checksum;
    (void)found_path;
    return -1;
}

static void report_module_at(struct unwinding *unwinding, uint64_t address)
{
    const struct image_module *module = image_find_module(unwinding->image, address);
    if (module == NULL) {
        return;
    }
    /* libdw answers with the module that it has already, if there is one. */
    dwfl_report_begin_add(unwinding->session);
    Dwfl_Module *handle = dwfl_report_module(unwinding->session, module->path, module->range.start,
                                             module->range.end);
    dwfl_report_end(unwinding->session, NULL, NULL);
    void **context = NULL;
    if (handle != NULL) {
        dwfl_module_info(handle, &context, NULL, NULL, NULL, NULL, NULL, NULL);
        *context = unwinding;
    }
}

static bool is_code(const struct image *image, uint64_t address)
{
    const struct mapping *mapping = maps_find(&image->maps, address);
    return mapping != NULL && mapping->executable;
}

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    (void)session;
    struct unwinding *unwinding = context;
    if (!peek_is_readable(address)) {
        unwinding->missed_memory = true;
        return false;
    }
    *word = peek_word(address);
    /* libdw does not take the signature off a return address. */
    *word &=
        is_code(unwinding->image, *word & dwarf_address_mask) ? dwarf_address_mask : UINT64_MAX;
    return true;
}

static pid_t next_thread(Dwfl *session, void *context, void **thread_context)
{
    (void)session;
    bool is_first = *thread_context == NULL;
    *thread_context = context;
    return is_first ? 1 : 0;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    const struct unwinding *unwinding = context;
    uint64_t values[DWARF_MAX_REGISTERS];
    unsigned count = dwarf_registers_of(&unwinding->thread->registers, values);
    dwfl_thread_state_register_pc(thread, cpu_pc(&unwinding->thread->registers));
    if (unwinding->thread->position != POSITION_EXACT) {
        return dwfl_thread_state_registers(thread, (int)dwarf_sp_number, 1,
                                           &values[dwarf_sp_number]);
    }
    return dwfl_thread_state_registers(thread, 0, count, values);
}

/* Without an unwind rule, libdw follows frame pointers, and takes a zero for the stack's end. */
static bool has_rule(Dwfl *session, uint64_t pc)
{
    Dwfl_Module *module = dwfl_addrmodule(session, pc);
    Dwarf_Addr bias = 0;
    Dwarf_CFI *tables = module != NULL ? dwfl_module_eh_cfi(module, &bias) : NULL;
    Dwarf_Frame *rule = NULL;
    bool found = tables != NULL && dwarf_cfi_addrframe(tables, pc - bias, &rule) == 0;
    free(rule);
    return found;
}

/* `callee` is NULL for the innermost frame. */
static struct frame_registers read_registers(const struct unwinding *unwinding, Dwfl_Frame *frame,
                                             const struct stack_frame *callee, uint64_t sp)
{
    if (callee != NULL &&
        (callee->registers.sp == 0 || !has_rule(unwinding->session, callee->pc))) {
        return (struct frame_registers){0};
    }
    struct frame_registers registers = {.sp = sp};
    for (uint32_t left = cpu_preserved_registers; left != 0; left &= left - 1) {
        unsigned number = (unsigned)__builtin_ctz(left);
        Dwarf_Word value = 0;
        /* libdw 0.188 loses rbx in the caller of a function that leaves it alone. */
        if (dwfl_frame_reg(frame, number, &value) == 0 ||
            (callee != NULL && !unwinding->missed_memory &&
             registers_get(&callee->registers, number, &value))) {
            registers_add(&registers, number, value);
        }
    }
    return registers;
}

static int take_frame(Dwfl_Frame *frame, void *context)
{
    struct unwinding *unwinding = context;
    struct stack *stack = unwinding->stack;
    Dwarf_Addr pc = 0;
    Dwarf_Word sp = 0;
    bool is_interrupted = false; /* the pc is that of the next instruction, not a return address */
    if (stack->depth == STACK_MAX_FRAMES || !dwfl_frame_pc(frame, &pc, NULL) ||
        dwfl_frame_reg(frame, dwarf_sp_number, &sp) != 0) {
        return DWARF_CB_ABORT;
    }
    /* A crash may have been a jump to nowhere, which is then the innermost frame. */
    const struct stack_frame *last = stack->depth > 0 ? &stack->frames[stack->depth - 1] : NULL;
    if (last != NULL &&
        (!is_code(unwinding->image, pc) || (last->sp == sp && last->pc + 1 == pc))) {
        return DWARF_CB_ABORT;
    }
    struct frame_registers registers = read_registers(unwinding, frame, last, sp);
    report_module_at(unwinding, pc);
    unwinding->missed_memory = false;
    dwfl_frame_pc(frame, &pc, &is_interrupted);
    stack->frames[stack->depth++] =
        (struct stack_frame){.pc = pc - (is_interrupted ? 0 : 1), .sp = sp, .registers = registers};
    return DWARF_CB_OK;
}

void stacks_unwind(const struct image *image, const struct host_thread *thread, struct stack *stack)
{
    static const Dwfl_Callbacks files = {.find_elf = find_file,
                                         .find_debuginfo = find_no_debug_file};
    static const Dwfl_Thread_Callbacks process = {.next_thread = next_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = set_registers};
    stack->depth = 0;
    stack->complete = false;
    if (thread->position == POSITION_UNKNOWN) {
        return;
    }
    struct unwinding unwinding = {image, thread, stack, .session = dwfl_begin(&files)};
    /* libdw takes the architecture from a file. */
    ElfW(Ehdr) header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_machine = (ElfW(Half))dwarf_machine};
    Elf *machine = elf_memory((char *)&header, sizeof header);
    if (machine != NULL && dwfl_attach_state(unwinding.session, machine, 1, &process, &unwinding)) {
        stack->complete =
            dwfl_getthread_frames(unwinding.session, 1, take_frame, &unwinding) == 0 &&
            stack->depth > 1 && !unwinding.missed_memory &&
            has_rule(unwinding.session, stack->frames[stack->depth - 1].pc);
    }
    dwfl_end(unwinding.session);
    elf_end(machine);
    for (size_t i = 0; i < unwinding.copies.count; i++) {
        memory_free(unwinding.copies.items[i]);
    }
    ARRAY_FREE(&unwinding.copies);
}
