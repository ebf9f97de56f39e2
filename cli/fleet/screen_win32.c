#include "cli/fleet/screen.h"

#include <windows.h>

#include "cli/files/streams.h"
#include "cli/profile/interrupt.h"
#include "common/array.h"
#include "common/os/system.h"

enum {
    NS_PER_MS = 1000 * 1000,
    STEP_MS = 200
};

static bool is_done;

struct screen screen_measure(void)
{
    CONSOLE_SCREEN_BUFFER_INFO console;
    if (!GetConsoleScreenBufferInfo(GetStdHandle(STD_OUTPUT_HANDLE), &console)) {
        return (struct screen){0, 0};
    }
    return (struct screen){(size_t)(console.srWindow.Right - console.srWindow.Left) + 1,
                           (size_t)(console.srWindow.Bottom - console.srWindow.Top) + 1};
}

/* The fonts of the classic console lack the bars of a trend; Windows Terminal's have them. */
bool screen_shows_unicode(void)
{
    return streams_is_terminal(stdout) && GetEnvironmentVariableW(L"WT_SESSION", NULL, 0) > 0;
}

void screen_hold(void)
{
    interrupt_hold();
}

void screen_release(void)
{
    interrupt_release();
}

/* Only a failed write shows it. */
static bool reader_has_left(void)
{
    HANDLE output = GetStdHandle(STD_OUTPUT_HANDLE);
    return ferror(stdout) && GetFileType(output) == FILE_TYPE_PIPE;
}

bool screen_is_done(uint64_t deadline_ns)
{
    for (bool waits = true; waits && !is_done;) {
        uint64_t left_ns = deadline_ns - min_u64(clock_now_ns(), deadline_ns);
        is_done = reader_has_left() ||
                  interrupt_take(min_u64((left_ns + NS_PER_MS - 1) / NS_PER_MS, STEP_MS));
        waits = left_ns > 0;
    }
    return is_done;
}
