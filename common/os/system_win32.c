#include "common/os/system.h"

#include <io.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "common/array.h"
#include "common/units.h"

/* A FILETIME counts from 1601. */
#define MS_BEFORE_1970 UINT64_C(11644473600000)

uint64_t clock_now_ns(void)
{
    LARGE_INTEGER now;
    LARGE_INTEGER frequency;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&frequency);
    return (uint64_t)(now.QuadPart / frequency.QuadPart * 1000000000 +
                      now.QuadPart % frequency.QuadPart * 1000000000 / frequency.QuadPart);
}

/* The tick count starts elsewhere, so it could not be compared with clock_now_ns(). */
uint64_t clock_coarse_ns(void)
{
    return clock_now_ns();
}

uint64_t clock_wall_ms(void)
{
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    return ((uint64_t)now.dwHighDateTime << 32 | now.dwLowDateTime) / 10000 - MS_BEFORE_1970;
}

void system_sleep_ms(unsigned ms)
{
    Sleep(ms);
}

int system_process_id(void)
{
    return (int)GetCurrentProcessId();
}

bool system_is_separator(char letter)
{
    return letter == '/' || letter == '\\';
}

/* Windows on x64 has no other page size. */
uint64_t system_page_size(void)
{
    return 4 * KIB;
}

bool system_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        int written = _write(fd, (const char *)data + done, (unsigned)min_u64(size - done, GIB));
        if (written <= 0) {
            return false;
        }
        done += (size_t)written;
    }
    return true;
}

void system_explain_errno(int cause, struct error *err)
{
    char text[100] = "";
    strerror_s(text, sizeof text, cause);
    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof err->message - used, ": %s", text);
}
