#include "common/os/text_win32.h"

#include <stdarg.h>

#include "common/array.h"
#include "common/text.h"

wchar_t *text_to_wide(const char *text)
{
    int count = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
    wchar_t *wide = memory_alloc(((size_t)count + 1) * sizeof *wide);
    if (wide != NULL) {
        MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
    }
    return wide;
}

char *text_from_wide(const wchar_t *wide)
{
    int size = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = memory_alloc((size_t)size + 1);
    if (text != NULL) {
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, size, NULL, NULL);
    }
    return text;
}

bool error_windows(struct error *err, enum error_code code, const char *format, ...)
{
    DWORD cause = GetLastError();
    char message[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    wchar_t wide[160] = L"";
    char text[3 * COUNT_OF(wide)] = "";
    FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                       FORMAT_MESSAGE_MAX_WIDTH_MASK,
                   NULL, cause, 0, wide, COUNT_OF(wide) - 1, NULL);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, sizeof text, NULL, NULL);
    bool is_short = cause == ERROR_NOT_ENOUGH_MEMORY || cause == ERROR_OUTOFMEMORY ||
                    cause == ERROR_COMMITMENT_LIMIT;
    error_set(err, is_short ? ERROR_NO_MEMORY : code, "%s: %s (error %lu)", message,
              text_trim(text), cause);
    SetLastError(cause);
    return false;
}
