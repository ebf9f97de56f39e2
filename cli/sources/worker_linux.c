#include "cli/client/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/sources/answers.h"
#include "common/heap/progress.h"
#include "common/os/system.h"
#include "common/version.h"
#include "protocol/capture.h"

enum {
    PROGRESS_INTERVAL_MS = 100,
    CHUNK_BYTES = 256 * 1024,
    SOCKET_BYTES = 1024 * 1024
};

/* The request that this process is answering. */
static struct {
    int fd;
    json_t *id;
    uint64_t next_progress_ns;
    unsigned percent;
} call = {.fd = -1};

static void send_bytes(const void *data, size_t size)
{
    if (!system_write_all(call.fd, data, size)) {
        _exit(1);
    }
}

static void send_message(json_t *message)
{
    struct buffer line = {0};
    json_append_to(&line, message);
    buffer_append(&line, "\n", 1);
    if (message == NULL || line.failed) {
        _exit(1);
    }
    send_bytes(line.data, line.size);
    buffer_free(&line);
    json_decref(message);
}

static void notify(const char *method, const char *key, uint64_t number)
{
    json_t *params = NULL;
    json_t *message = wire_notification(call.id, method, &params);
    json_put_figure(params, key, number);
    send_message(message);
}

void progress_report(unsigned first_percent, unsigned last_percent, uint64_t done, uint64_t total)
{
    if (call.fd >= 0 && clock_now_ns() >= call.next_progress_ns) {
        call.next_progress_ns = clock_after_ms(PROGRESS_INTERVAL_MS);
        uint64_t share = (last_percent - first_percent) * min_u64(done, total) / max_u64(total, 1);
        call.percent = (unsigned)max_u64(call.percent, first_percent + share);
        notify("progress", "percent", call.percent);
    }
}

static bool send_data(void *context, const void *data, size_t size, struct error *err)
{
    (void)context;
    (void)err;
    for (size_t done = 0; done < size; done += CHUNK_BYTES) {
        size_t piece = min_u64(size - done, CHUNK_BYTES);
        notify("chunk", "bytes", piece);
        send_bytes((const char *)data + done, piece);
    }
    return true;
}

static bool send_zeros(void *context, uint64_t size, struct error *err)
{
    (void)context;
    (void)err;
    notify("zeros", "bytes", size);
    return true;
}

static void send_error(const struct error *err)
{
    send_message(wire_error(call.id, wire_code_for(err), err));
}

/* The child ends with its parent. */
static pid_t fork_dependant(void)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) != 0 || getppid() != parent)) {
        _exit(1);
    }
    return child;
}

static int reap(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status;
}

/* The engine frees nothing, so each request gets a process. */
static void answer(struct source_target *target, const struct request *request)
{
    struct error err;
    pid_t child = fork_dependant();
    if (child == 0) {
        call.next_progress_ns = clock_after_ms(PROGRESS_INTERVAL_MS);
        json_t *result = answers_give(target, request->method, request->params,
                                      (struct sink){send_data, send_zeros, NULL}, &err);
        if (result != NULL) {
            send_message(wire_result(call.id, result));
        } else {
            send_error(&err);
        }
        _exit(0);
    }
    if (child < 0) {
        error_errno(&err, ERROR_FAILED, "cannot start a process to read with");
        send_error(&err);
        return;
    }
    int status = reap(child);
    if (WIFSIGNALED(status)) {
        error_set(&err, ERROR_FAILED, "the process that read the memory was killed by signal %d",
                  WTERMSIG(status));
        error_hint(&err, "the kernel kills it first when memory runs out; see dmesg");
        send_error(&err);
    } else if (status != 0) {
        error_set(&err, ERROR_FAILED, "the process that read the memory could not send its answer");
        send_error(&err);
    }
}

static void greet(const struct source_target *target)
{
    json_t *hello = json_object();
    json_put_text(hello, "version", HPCMD_VERSION);
    json_put_figure(hello, "pid", (uint64_t)target->pid);
    json_put_figure(hello, "capture_version", CAPTURE_VERSION);
    json_object_set_new(hello, "commands", answers_list(target));
    send_message(wire_result(call.id, hello));
}

static bool read_line(struct buffer *line)
{
    line->size = 0;
    for (char letter = 0; letter != '\n';) {
        ssize_t got = read(call.fd, &letter, 1);
        if (got == 1) {
            buffer_append(line, &letter, 1);
        } else if (got == 0 || errno != EINTR) {
            return false;
        }
    }
    return !line->failed;
}

static void serve(struct source_target *target)
{
    struct buffer line = {0};
    struct request request;
    enum rpc_code code = RPC_FAILED;
    struct error err;
    while (read_line(&line) &&
           wire_parse_request(line.data, line.size - 1, &request, &code, &err)) {
        call.id = request.id;
        if (strcmp(request.method, "hello") == 0) {
            greet(target);
        } else {
            answer(target, &request);
        }
        json_decref(request.message);
    }
}

pid_t worker_start(struct source_target *target, struct endpoint *endpoint, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        error_errno(err, ERROR_FAILED, "cannot make a socket");
        return 0;
    }
    pid_t worker = fork_dependant();
    if (worker == 0) {
        close(ends[0]);
        call.fd = ends[1];
        setsockopt(call.fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BYTES}, sizeof(int));
        serve(target);
        _exit(0);
    }
    if (worker < 0) {
        error_errno(err, ERROR_FAILED, "cannot start a process to read with");
        close(ends[0]);
        close(ends[1]);
        return 0;
    }
    close(ends[1]);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *endpoint = (struct endpoint){.fd = ends[0], .pid = target->pid};
    return worker;
}

void worker_stop(pid_t worker)
{
    kill(worker, SIGKILL);
    reap(worker);
}

void worker_free_target(struct source_target *target)
{
    target->free(target);
}
