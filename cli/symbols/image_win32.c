/* Names by dbghelp, with a session for each module, so that each has its own search path. */
#include "cli/symbols/image.h"

#include <stdlib.h>
#include <string.h>

#include "cli/symbols/local_win32.h"
#include "common/os/text_win32.h"
#include "common/text.h"

#include <dbghelp.h>

enum {
    /* How far a function without an unwind entry, which calls nothing, is taken to reach. */
    LEAF_BYTES = 32,
    MAX_NAME = 2048,
    PUBLIC_SYMBOL_TAG = 10
};

struct image {
    uint64_t start;
    HMODULE file; /* mapped as data: nothing in it runs */
    char *base;
    const RUNTIME_FUNCTION *functions;
    size_t function_count;
    bool has_session;
    ARRAY(char *) strings;
};

/* From the C++ runtime, of which only this is linked. */
char *__cxa_demangle(const char *mangled, char *buffer, size_t *length, int *status);

static bool map_file(struct image *image, const wchar_t *path, const char *build_id)
{
    image->file = LoadLibraryExW(path, NULL, LOAD_LIBRARY_AS_IMAGE_RESOURCE);
    image->base = (char *)((uintptr_t)image->file & ~(uintptr_t)3);
    const IMAGE_NT_HEADERS64 *headers = image->file != NULL ? ImageNtHeader(image->base) : NULL;
    if (headers == NULL || headers->OptionalHeader.Magic != IMAGE_NT_OPTIONAL_HDR64_MAGIC) {
        return false;
    }
    IMAGE_DATA_DIRECTORY table =
        headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_EXCEPTION];
    if ((uint64_t)table.VirtualAddress + table.Size <= headers->OptionalHeader.SizeOfImage) {
        image->functions = (const RUNTIME_FUNCTION *)(image->base + table.VirtualAddress);
        image->function_count = table.Size / sizeof(RUNTIME_FUNCTION);
    }
    char found[32];
    snprintf(found, sizeof found, "%08lx%08lx", headers->FileHeader.TimeDateStamp,
             headers->OptionalHeader.SizeOfImage);
    return strcmp(found, build_id) == 0;
}

/* dbghelp would follow the path that the module gives for its PDB, to any server. It gets only the
 * module's folder, and what our own user has put into _NT_SYMBOL_PATH. */
static bool load_symbols(struct image *image, const wchar_t *path, const struct heap_module *module)
{
    static wchar_t places[2 * PATH_MAX];
    const wchar_t *chosen = _wgetenv(L"_NT_SYMBOL_PATH");
    snwprintf(places, COUNT_OF(places), L"%.*ls;%ls", (int)(wcsrchr(path, L'\\') - path + 1), path,
              chosen != NULL ? chosen : L"");
    SymSetOptions(SYMOPT_IGNORE_CVREC | SYMOPT_IGNORE_NT_SYMPATH | SYMOPT_EXACT_SYMBOLS |
                  SYMOPT_DISABLE_SYMSRV_AUTODETECT | SYMOPT_FAIL_CRITICAL_ERRORS |
                  SYMOPT_NO_PROMPTS | SYMOPT_LOAD_LINES);
    image->has_session = SymInitializeW(image, places, FALSE);
    return image->has_session &&
           SymLoadModuleExW(image, NULL, path, NULL, module->start,
                            (DWORD)(module->end - module->start), NULL, 0) != 0;
}

struct image *image_open(pid_t pid, const struct heap_module *module)
{
    (void)pid;
    struct image *image = memory_alloc(sizeof *image);
    wchar_t *path = text_to_wide(module->path);
    bool ok = image != NULL && path != NULL && local_is_safe(path) &&
              map_file(image, path, module->build_id) && load_symbols(image, path, module);
    memory_free(path);
    if (!ok) {
        image_close(image);
        return NULL;
    }
    image->start = module->start;
    return image;
}

void image_close(struct image *image)
{
    if (image == NULL) {
        return;
    }
    if (image->has_session) {
        SymCleanup(image);
    }
    if (image->file != NULL) {
        FreeLibrary(image->file);
    }
    for (size_t i = 0; i < image->strings.count; i++) {
        memory_free(image->strings.items[i]);
    }
    ARRAY_FREE(&image->strings);
    memory_free(image);
}

/* The last unwind entry that begins at or before `offset`, or NULL. */
static const RUNTIME_FUNCTION *function_before(const struct image *image, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = image->function_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (image->functions[middle].BeginAddress <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 ? &image->functions[low - 1] : NULL;
}

/* dbghelp answers with the nearest name, which in a module without debug information is an export
 * that may have nothing to do with the address. The unwind table says where functions end. */
static uint64_t extent_of(const struct image *image, const SYMBOL_INFOW *symbol, uint64_t address)
{
    if (symbol->Size > 0 && symbol->Tag != PUBLIC_SYMBOL_TAG &&
        (symbol->Flags & SYMFLAG_EXPORT) == 0) {
        return symbol->Size;
    }
    uint64_t begin = symbol->Address - image->start;
    const RUNTIME_FUNCTION *function = function_before(image, address - image->start);
    if (function != NULL && function->EndAddress > begin) {
        return function->BeginAddress == begin ? function->EndAddress - begin : 0;
    }
    const IMAGE_SECTION_HEADER *section =
        ImageRvaToSection(ImageNtHeader(image->base), image->base, (ULONG)begin);
    return section != NULL && (section->Characteristics & IMAGE_SCN_MEM_EXECUTE) != 0
               ? LEAF_BYTES
               : sizeof(void *);
}

union named_symbol {
    SYMBOL_INFOW info;
    char room[sizeof(SYMBOL_INFOW) + MAX_NAME * sizeof(wchar_t)];
};

bool image_find_symbol(struct image *image, uint64_t address, struct buffer *name, uint64_t *start,
                       uint64_t *size)
{
    union named_symbol symbol = {
        .info = {.SizeOfStruct = sizeof symbol.info, .MaxNameLen = MAX_NAME}};
    DWORD64 distance = 0;
    if (!SymFromAddrW(image, address, &distance, &symbol.info)) {
        return false;
    }
    uint64_t extent = extent_of(image, &symbol.info, address);
    char *text = address - symbol.info.Address < extent ? text_from_wide(symbol.info.Name) : NULL;
    bool found = text != NULL && text[0] != '\0';
    if (found) {
        buffer_printf(name, "%s", text);
        *start = symbol.info.Address;
        *size = extent;
    }
    memory_free(text);
    return found;
}

static const char *keep(struct image *image, const wchar_t *wide)
{
    char *text = text_from_wide(wide);
    if (text != NULL && !ARRAY_PUSH(&image->strings, text)) {
        memory_free(text);
        return NULL;
    }
    return text;
}

size_t image_find_source(struct image *image, uint64_t address,
                         struct source_frame frames[LINES_MAX_DEPTH])
{
    IMAGEHLP_LINEW64 line = {.SizeOfStruct = sizeof line};
    DWORD distance = 0;
    if (!SymGetLineFromAddrW64(image, address, &distance, &line)) {
        return 0;
    }
    frames[0] = (struct source_frame){NULL, keep(image, line.FileName), line.LineNumber};
    return 1;
}

static char *undecorate(const char *mangled, DWORD flags)
{
    char name[MAX_NAME];
    return UnDecorateSymbolName(mangled, name, sizeof name, flags) > 0 ? _strdup(name) : NULL;
}

char *image_demangle(const char *mangled)
{
    if (mangled[0] == '?') {
        return undecorate(mangled, UNDNAME_NAME_ONLY);
    }
    return text_starts_with(mangled, "_Z") ? __cxa_demangle(mangled, NULL, NULL, NULL) : NULL;
}

char *image_demangle_type(const char *mangled)
{
    if (!text_starts_with(mangled, ".?A") || strlen(mangled) < 5) {
        return __cxa_demangle(mangled, NULL, NULL, NULL);
    }
    /* After the letter for class or struct comes a name as a variable's is written. */
    char variable[MAX_NAME];
    snprintf(variable, sizeof variable, "?%s3HA", mangled + 4);
    return undecorate(variable, UNDNAME_NAME_ONLY);
}
