/* Loads and starts the agent in another process, on threads made for that. */
#pragma once

#include <stdint.h>
#include <windows.h>

#include "common/error.h"

#define REMOTE_RIGHTS                                                                              \
    (PROCESS_CREATE_THREAD | PROCESS_QUERY_INFORMATION | PROCESS_VM_OPERATION | PROCESS_VM_READ |  \
     PROCESS_VM_WRITE | SYNCHRONIZE)

/* NULL if the process has no module of that name. */
HMODULE remote_find_module(HANDLE process, const wchar_t *name);
/* Fails, with the reason, for a process that cannot take the agent. Changes nothing. */
bool remote_check(HANDLE process, struct error *err);
/* Returns once the agent listens. With an `idle_ms` of 0 it reads HPCMD_OPTIONS and stays. */
bool remote_start_agent(HANDLE process, uint32_t idle_ms, uint64_t deadline_ns, struct error *err);
