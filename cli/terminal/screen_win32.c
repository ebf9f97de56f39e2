#include "cli/terminal/screen.h"

#include <windows.h>

#include "cli/files/streams.h"
#include "cli/terminal/interrupt.h"
#include "common/array.h"
#include "common/os/system.h"

enum {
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

/* Only a failed write shows that the pipe's reader has gone. */
static bool reader_has_left(void)
{
    HANDLE output = GetStdHandle(STD_OUTPUT_HANDLE);
    return ferror(stdout) && GetFileType(output) == FILE_TYPE_PIPE;
}

bool screen_is_done(uint64_t deadline_ns)
{
    for (bool waits = true; waits && !is_done;) {
        uint64_t left_ms = clock_ms_until(deadline_ns);
        is_done = reader_has_left() || interrupt_take(min_u64(left_ms, STEP_MS));
        waits = left_ms > 0;
    }
    return is_done;
}
