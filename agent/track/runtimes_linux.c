#include "agent/track/runtimes_linux.h"

#include <pthread.h>
#include <sys/auxv.h>

#include "agent/track/code_table.h"
#include "agent/track/imports.h"
#include "agent/track/runtimes.h"
#include "common/runtimes/jvm/java_frame.h"

enum {
    SEEN_MODULES = 509,
    FINGERPRINT_BYTES = 32
};

atomic_bool runtimes_are_present;
struct lasting_pages runtimes_pages;

/* Each is written before its flag, and not again while the profile runs. */
static struct {
    atomic_bool is_found;
    struct cpython facts;
    /* PyGILState_GetThisThreadState(). It only reads a pthread key, and needs no GIL. */
    union {
        uint64_t address;
        uint64_t (*call)(void);
    } get_thread;
    uint8_t fingerprint[FINGERPRINT_BYTES]; /* of that function's code */
} python;

static struct {
    _Atomic enum hotspot_state state;
    struct hotspot facts;
    _Atomic uint64_t code_start, code_end; /* so that only a thread in Java reads the library */
} java;

static bool is_python_itself; /* and no program that may unload it */
static const void *seen[SEEN_MODULES];

static void notice_python(const struct dynamic *tables, struct checked *memory)
{
    if (python.is_found || !cpython_find(&python.facts, tables, memory)) {
        return;
    }
    python.get_thread.address = checked_export(tables, "PyGILState_GetThisThreadState").start;
    python.facts.is_known &=
        dynamic_copy(tables, python.fingerprint, python.get_thread.address, FINGERPRINT_BYTES);
    python.is_found = true;
}

void runtimes_notice(const struct dl_phdr_info *module)
{
    const void **place = &seen[(uintptr_t)module->dlpi_phdr % SEEN_MODULES];
    if (*place == module->dlpi_phdr) {
        return;
    }
    struct dynamic tables = dynamic_read(module);
    struct checked memory = {0};
    notice_python(&tables, &memory);
    enum hotspot_state state =
        java.state != HOTSPOT_KNOWN ? hotspot_find(&java.facts, &tables, &memory) : HOTSPOT_NONE;
    if (state == HOTSPOT_KNOWN || state == HOTSPOT_UNKNOWN) {
        java.state = state;
    }
    *place = state != HOTSPOT_STARTING ? module->dlpi_phdr : NULL;
    runtimes_are_present = runtimes_python() != NULL || runtimes_hotspot() != NULL;
}

void runtimes_note_unmapping(struct range pages)
{
    if (runtimes_are_present) {
        checked_forget(&runtimes_pages, pages);
    }
}

void runtimes_note_unload(void)
{
    runtimes_note_unmapping((struct range){0, UINT64_MAX});
    memset(seen, 0, sizeof seen);
}

static void notice_exporter(const char *function)
{
    struct dl_phdr_info module;
    uint64_t address = imports_find_definition(function).address;
    if (address != 0 && code_table_locate(address, &module)) {
        runtimes_notice(&module);
    }
}

void runtimes_open(void)
{
    runtimes_note_unload();
    runtimes_are_present = python.is_found = is_python_itself = false;
    java.state = HOTSPOT_NONE;
    java.code_start = java.code_end = 0;
    notice_exporter(CPYTHON_LOOP);
    notice_exporter(HOTSPOT_FUNCTION);
    struct dl_phdr_info program;
    if (python.is_found && code_table_locate(getauxval(AT_PHDR), &program)) {
        struct dynamic tables = dynamic_read(&program);
        is_python_itself = range_holds(tables.extent, python.facts.runtime) ||
                           dynamic_imports(&tables, "Py_BytesMain");
    }
}

const struct cpython *runtimes_python(void)
{
    return python.is_found && python.facts.is_known ? &python.facts : NULL;
}

const struct hotspot *runtimes_hotspot(void)
{
    return java.state == HOTSPOT_KNOWN ? &java.facts : NULL;
}

struct range runtimes_java_code(struct checked *memory)
{
    if (java.code_end == 0 && java.state == HOTSPOT_KNOWN) {
        struct range code = java_frame_code(&java.facts, memory);
        if (code.end != 0) {
            java.code_start = code.start;
            java.code_end = code.end;
        }
    }
    uint64_t end = java.code_end;
    return (struct range){end != 0 ? java.code_start : 0, end};
}

uint64_t runtimes_python_thread(struct checked *memory, bool is_on_stack)
{
    if (!is_on_stack && !is_python_itself) {
        return 0;
    }
    /* Another library may have taken the place of one that was unloaded. */
    if (!is_python_itself) {
        const uint8_t *code = checked_view(memory, python.get_thread.address, FINGERPRINT_BYTES);
        if (code == NULL || memcmp(code, python.fingerprint, FINGERPRINT_BYTES) != 0) {
            return 0;
        }
    }
    uint64_t state = python.get_thread.call();
    uint64_t id = state + python.facts.layout.thread.id;
    /* The probe is a system call, at which the thread may wait for long. So it comes first. */
    if (!checked_covers(memory, state, id + sizeof id - state) ||
        cpython_is_finalizing(&python.facts, memory)) {
        return 0;
    }
    return checked_word(memory, id) == (uintptr_t)pthread_self() ? state : 0;
}

void runtimes_put_notes(json_t *result)
{
    if (python.is_found && !python.facts.is_known) {
        char note[256];
        cpython_explain(&python.facts, note, sizeof note);
        json_put_note(result, "%s", note);
    }
    if (java.state == HOTSPOT_UNKNOWN) {
        json_put_note(result, HOTSPOT_UNKNOWN_NOTE);
    }
}
