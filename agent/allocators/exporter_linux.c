#include "agent/allocators/exporter.h"

#include <limits.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "common/array.h"
#include "common/heap/dynamic.h"

struct lookup {
    const char *name;
    uint64_t address;
};

static int search_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct lookup *lookup = context;
    struct dynamic tables = dynamic_read(module);
    const ElfW(Sym) *symbol = peek_pointer(dynamic_find(&tables, lookup->name));
    lookup->address = symbol != NULL ? module->dlpi_addr + symbol->st_value : 0;
    return symbol != NULL;
}

/* The loader's name for the program is argv[0], which a server may have written over. */
static void name_program(Dl_info *module)
{
    static char path[PATH_MAX];
    Dl_info program;
    if (dladdr(peek_pointer(getauxval(AT_PHDR)), &program) != 0 &&
        program.dli_fbase == module->dli_fbase &&
        readlink("/proc/self/exe", path, sizeof path - 1) > 0) {
        module->dli_fname = path;
    }
}

bool exporter_find(const char *function, Dl_info *module)
{
    struct lookup lookup = {.name = function};
    if (dl_iterate_phdr(search_module, &lookup) == 0 ||
        dladdr(peek_pointer(lookup.address), module) == 0) {
        return false;
    }
    name_program(module);
    return true;
}

static ARRAY(uint64_t) first_biases;

static int note_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    (void)context;
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        /* No other can have an allocator. */
        if (module->dlpi_phdr[i].p_type == PT_TLS) {
            return !ARRAY_PUSH(&first_biases, module->dlpi_addr);
        }
    }
    return 0;
}

void exporter_note_first_modules(void)
{
    /* A library that dlopen() brings joins the program's scope only after its constructors. */
    void *program = dlopen(NULL, RTLD_LAZY);
    if (program != NULL && dlsym(program, "hpcmd_attach") != NULL) {
        dl_iterate_phdr(note_module, NULL);
    } else {
        dlerror();
    }
}

bool exporter_came_with_program(uint64_t bias)
{
    for (size_t i = 0; i < first_biases.count; i++) {
        if (first_biases.items[i] == bias) {
            return true;
        }
    }
    return false;
}
