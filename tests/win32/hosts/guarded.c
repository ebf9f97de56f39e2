/* Lets others look at it, but not into it, as another user's process does. */
#include <windows.h>

#include <sddl.h>

#include "tests/hosts/host.h"

int main(void)
{
    PSECURITY_DESCRIPTOR descriptor = NULL;
    /* SYNCHRONIZE and PROCESS_QUERY_LIMITED_INFORMATION */
    if (!ConvertStringSecurityDescriptorToSecurityDescriptorA("D:P(A;;0x101000;;;WD)",
                                                              SDDL_REVISION_1, &descriptor, NULL) ||
        !SetKernelObjectSecurity(GetCurrentProcess(), DACL_SECURITY_INFORMATION, descriptor)) {
        return 1;
    }
    host_say("ready");
    while (host_listen() != NULL) {
        host_say("%s", GetModuleHandleA("hpcmd.dll") != NULL ? "loaded" : "untouched");
    }
    return 0;
}
