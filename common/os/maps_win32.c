/* The calling process's map, from VirtualQuery(). A mapping's `offset` is from the start of its
 * allocation, and its `inode` is that start for an image or a view, and 0 for private memory.
 */
#include "common/os/maps.h"

#include <string.h>
#include <windows.h>

#include <psapi.h>

#include "common/os/system.h"
#include "common/os/text_win32.h"

enum {
    BATCH_PAGES = 1024,
    NAME_LETTERS = 1024,
    READABLE = PAGE_READONLY | PAGE_READWRITE | PAGE_WRITECOPY | PAGE_EXECUTE_READ |
               PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY,
    WRITABLE = PAGE_READWRITE | PAGE_WRITECOPY | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY,
    EXECUTABLE = PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY,
    /* Reading a guard page disarms it, and the others are a device's memory. */
    NOT_TO_BE_READ = PAGE_GUARD | PAGE_NOCACHE | PAGE_WRITECOMBINE
};

static void *as_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static bool count_resident(struct mapping *mapping)
{
    PSAPI_WORKING_SET_EX_INFORMATION batch[BATCH_PAGES];
    uint64_t page = system_page_size();
    for (uint64_t at = mapping->start; at < mapping->end;) {
        size_t count = 0;
        for (; count < BATCH_PAGES && at < mapping->end; count++, at += page) {
            batch[count] = (PSAPI_WORKING_SET_EX_INFORMATION){.VirtualAddress = as_pointer(at)};
        }
        if (!QueryWorkingSetEx(GetCurrentProcess(), batch, (DWORD)(count * sizeof batch[0]))) {
            return false;
        }
        for (size_t i = 0; i < count; i++) {
            PSAPI_WORKING_SET_EX_BLOCK state = batch[i].VirtualAttributes;
            mapping->rss_bytes += state.Valid ? page : 0;
            mapping->anonymous_bytes += state.Valid && !state.Shared ? page : 0;
        }
    }
    return true;
}

/* The kernel names a file by its volume's device. Returns how much of `name` `drive` replaces. */
static size_t find_drive(const wchar_t *name, wchar_t drive[3])
{
    DWORD drives = GetLogicalDrives();
    for (drive[0] = L'A'; drives != 0; drive[0]++, drives >>= 1) {
        wchar_t device[MAX_PATH];
        if ((drives & 1) != 0 && QueryDosDeviceW(drive, device, MAX_PATH) != 0 &&
            wcsncmp(name, device, wcslen(device)) == 0 && name[wcslen(device)] == L'\\') {
            return wcslen(device);
        }
    }
    drive[0] = L'\0';
    return wcsncmp(name, L"\\??\\", 4) == 0 ? 4 : 0;
}

static void append_path(struct buffer *text, const struct mapping *mapping, bool with_drive)
{
    wchar_t name[NAME_LETTERS] = L"";
    wchar_t drive[3] = L"\0:";
    char narrow[3 * NAME_LETTERS] = "";
    GetMappedFileNameW(GetCurrentProcess(), as_pointer(mapping->start), name, NAME_LETTERS - 1);
    size_t skipped = with_drive && name[0] != L'\0' ? find_drive(name, drive) : 0;
    if (drive[0] != L'\0') {
        buffer_printf(text, "%c:", (char)drive[0]);
    }
    WideCharToMultiByte(CP_UTF8, 0, name + skipped, -1, narrow, sizeof narrow, NULL, NULL);
    buffer_append(text, narrow, strlen(narrow) + 1);
}

static bool is_named(const struct mapping *mapping, bool in_full)
{
    return mapping->inode != 0 && (in_full || (mapping->shared && mapping->writable));
}

/* This takes two passes, since the text moves while it grows. */
static void name_files(struct maps *maps, bool in_full)
{
    for (int pass = 0; pass < 2 && !maps->text.failed; pass++) {
        const char *next = maps->text.data;
        const struct mapping *last = NULL;
        for (size_t i = 0; i < maps->list.count; i++) {
            struct mapping *mapping = &maps->list.items[i];
            if (!is_named(mapping, in_full)) {
                continue;
            }
            if (last != NULL && last->inode == mapping->inode) {
                mapping->path = last->path;
            } else if (pass == 0) {
                append_path(&maps->text, mapping, in_full);
            } else {
                mapping->path = next;
                next += strlen(next) + 1;
            }
            last = mapping;
        }
    }
}

static struct mapping describe(const MEMORY_BASIC_INFORMATION *region)
{
    DWORD protection = region->State == MEM_COMMIT ? region->Protect : 0;
    uint64_t start = (uintptr_t)region->BaseAddress;
    return (struct mapping){
        .start = start,
        .end = start + region->RegionSize,
        .offset = start - (uintptr_t)region->AllocationBase,
        .inode = region->Type != MEM_PRIVATE ? (uintptr_t)region->AllocationBase : 0,
        .path = "",
        .readable = (protection & READABLE) != 0 && (protection & NOT_TO_BE_READ) == 0,
        .writable = (protection & WRITABLE) != 0,
        .executable = (protection & EXECUTABLE) != 0,
        .shared = region->Type == MEM_MAPPED,
        .committed = region->State == MEM_COMMIT,
        .pss_bytes = UINT64_MAX};
}

/* With "maps" it takes no lock and names only the views that can be written to. */
bool maps_read(struct maps *maps, const char *folder, const char *file, struct error *err)
{
    (void)folder;
    bool in_full = strcmp(file, "smaps") == 0;
    MEMORY_BASIC_INFORMATION region;
    maps->list.count = 0;
    maps->text.size = 0;
    for (uint64_t at = 0; VirtualQuery(as_pointer(at), &region, sizeof region) != 0;
         at = (uintptr_t)region.BaseAddress + region.RegionSize) {
        struct mapping mapping = describe(&region);
        if (in_full && mapping.committed && !count_resident(&mapping)) {
            return error_windows(err, ERROR_FAILED, "cannot read the working set");
        }
        if (region.State != MEM_FREE && !ARRAY_PUSH(&maps->list, mapping)) {
            return error_no_memory(err);
        }
    }
    name_files(maps, in_full);
    return !maps->text.failed || error_no_memory(err);
}

bool mapping_is_anonymous(const struct mapping *mapping)
{
    return mapping->inode == 0;
}

bool mapping_is_shared_memory(const struct mapping *mapping)
{
    return mapping->shared && mapping->path[0] == '\0';
}
