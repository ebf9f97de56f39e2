#include "cli/client/departure.h"

#include "common/os/text_win32.h"

bool departure_is_pending(const struct endpoint *endpoint)
{
    wchar_t *name = text_to_wide(endpoint->address);
    bool exists =
        name != NULL && (WaitNamedPipeW(name, 1) || GetLastError() != ERROR_FILE_NOT_FOUND);
    memory_free(name);
    return exists;
}
