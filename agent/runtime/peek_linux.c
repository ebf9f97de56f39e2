#include "common/heap/peek.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/os/cpu.h"

bool peek_is_readable(uint64_t address)
{
    /* The kernel copies the mask in before it rejects the invalid first argument. */
    return address != 0 &&
           cpu_raw_syscall(SYS_rt_sigprocmask,
                           (const long[6]){-1, (long)address, 0, sizeof address}) == -EINVAL;
}

bool peek_pipe_open(struct peek_pipe *pipe, struct error *err)
{
    return pipe2(pipe->ends, O_CLOEXEC | O_NONBLOCK) == 0 ||
           error_errno(err, ERROR_FAILED, "cannot make a pipe");
}

bool peek_pipe_read(const struct peek_pipe *pipe, uint64_t address, void *out, size_t size)
{
    ssize_t written = write(pipe->ends[1], peek_pointer(address), size);
    return written > 0 && read(pipe->ends[0], out, (size_t)written) == (ssize_t)size;
}

void peek_pipe_close(struct peek_pipe *pipe)
{
    close(pipe->ends[0]);
    close(pipe->ends[1]);
}
