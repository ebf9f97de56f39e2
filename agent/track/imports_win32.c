#include "agent/track/imports_win32.h"

#include <string.h>

#include "agent/process/stop_world_win32.h"
#include "common/array.h"
#include "common/os/system.h"

enum {
    JUMP_BYTES = 16,
    GRANULE_BYTES = 64 * 1024
};

struct change {
    const struct redirection *list;
    size_t count;
    bool is_undoing;
    size_t refused;
};

/* An export is 32 bits from its module's start, too few to reach a hook. So it leads to a jump in
 * this page, which stays for good, or there is none. */
static uint64_t jumps;

static uint64_t allocate_above(struct range module)
{
    MEMORY_BASIC_INFORMATION region;
    for (uint64_t at = align_up(module.end, GRANULE_BYTES);
         at + GRANULE_BYTES - module.start <= INT32_MAX &&
         VirtualQuery(peek_pointer(at), &region, sizeof region) != 0;
         at = align_up(at + (region.State == MEM_FREE ? 1 : region.RegionSize), GRANULE_BYTES)) {
        if (region.State == MEM_FREE &&
            VirtualAlloc(peek_pointer(at), system_page_size(), MEM_RESERVE | MEM_COMMIT,
                         PAGE_READWRITE) != NULL) {
            return at;
        }
    }
    return 0;
}

static uint64_t make_jumps(const struct redirection *list, size_t count)
{
    /* jmp [rip], and then the address */
    static const unsigned char jump[] = {0xff, 0x25, 0, 0, 0, 0};
    char *page = peek_pointer(allocate_above(nt_ntdll_range()));
    for (size_t i = 0; page != NULL && i < count; i++) {
        memcpy(page + i * JUMP_BYTES, jump, sizeof jump);
        memcpy(page + i * JUMP_BYTES + sizeof jump, &list[i].hook, sizeof list[i].hook);
    }
    if (page != NULL && !VirtualProtect(page, system_page_size(), PAGE_EXECUTE_READ, &(DWORD){0})) {
        VirtualFree(page, 0, MEM_RELEASE);
        return 0;
    }
    FlushInstructionCache(GetCurrentProcess(), page, count * JUMP_BYTES);
    return (uintptr_t)page;
}

static void overwrite(struct change *change, void *place, const void *value, size_t size)
{
    /* A table may share its page with code, which a thread that starts meanwhile may run. */
    MEMORY_BASIC_INFORMATION region = {0};
    VirtualQuery(place, &region, sizeof region);
    bool is_code = (region.Protect & (PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE |
                                      PAGE_EXECUTE_WRITECOPY)) != 0;
    DWORD before = 0;
    if (!VirtualProtect(place, size, is_code ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE, &before)) {
        change->refused++;
        return;
    }
    memcpy(place, value, size);
    VirtualProtect(place, size, before, &before);
}

static void change_slots(struct change *change, uint64_t first, struct range module)
{
    for (uint64_t at = first; range_holds(module, at) && peek_word(at) != 0; at += sizeof at) {
        for (size_t i = 0; i < change->count; i++) {
            const struct redirection *item = &change->list[i];
            uint64_t value = peek_word(at);
            bool is_hooked = value == item->hook || (jumps != 0 && value == jumps + i * JUMP_BYTES);
            if (change->is_undoing && is_hooked) {
                overwrite(change, peek_pointer(at), &item->original, sizeof value);
            } else if (!change->is_undoing && value == item->original) {
                overwrite(change, peek_pointer(at), &item->hook, sizeof value);
            }
        }
    }
}

static void change_module(void *context, uint64_t base, const UNICODE_STRING *path)
{
    (void)path;
    struct range module = nt_module_range(peek_pointer(base));
    if (base == nt_agent_range().start) {
        return;
    }
    for (const IMAGE_IMPORT_DESCRIPTOR *library =
             peek_pointer(nt_directory(base, IMAGE_DIRECTORY_ENTRY_IMPORT).start);
         range_holds(module, (uintptr_t)library) && library->FirstThunk != 0; library++) {
        change_slots(context, base + library->FirstThunk, module);
    }
    for (const IMAGE_DELAYLOAD_DESCRIPTOR *library =
             peek_pointer(nt_directory(base, IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT).start);
         range_holds(module, (uintptr_t)library) && library->DllNameRVA != 0; library++) {
        change_slots(context, base + library->ImportAddressTableRVA, module);
    }
}

static void change_exports(struct change *change)
{
    uint64_t base = nt_ntdll_range().start;
    for (size_t i = 0; i < change->count; i++) {
        DWORD *offset = nt_find_export(base, change->list[i].name);
        DWORD original = (DWORD)(change->list[i].original - base);
        DWORD jump = (DWORD)(jumps + i * JUMP_BYTES - base);
        if (jumps != 0 && offset != NULL && *offset == (change->is_undoing ? jump : original)) {
            overwrite(change, offset, change->is_undoing ? &original : &jump, sizeof *offset);
        } else {
            change->refused++;
        }
    }
}

/* With the host held still, no module is unloaded and no other thread changes a protection. */
static bool change_all(void *context, struct error *err)
{
    (void)err;
    change_exports(context);
    nt_each_module(change_module, context);
    return true;
}

bool imports_redirect(const struct redirection *list, size_t count, size_t *refused,
                      struct error *err)
{
    struct change change = {.list = list, .count = count};
    jumps = jumps != 0 ? jumps : make_jumps(list, count);
    bool ok = stop_world_run(change_all, &change, STOP_WORLD_LIMIT_MS, NULL, err);
    *refused = change.refused;
    return ok;
}

bool imports_restore(const struct redirection *list, size_t count, struct error *err)
{
    struct change change = {.list = list, .count = count, .is_undoing = true};
    return stop_world_run(change_all, &change, STOP_WORLD_LIMIT_MS, NULL, err);
}
