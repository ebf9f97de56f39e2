/* Where an agent on Windows listens. */
#pragma once

/* The pid follows, in decimal. Anyone can create a pipe of any name, so a client must ask
 * GetNamedPipeServerProcessId(), and let the server identify it but not act as it. */
#define WIRE_PIPE_PREFIX "\\\\.\\pipe\\hpcmd."
