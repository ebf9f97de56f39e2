#include "agent/runtime/file_call.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/runtime/guest.h"
#include "agent/runtime/keepalive.h"
#include "agent/runtime/memory.h"
#include "agent/runtime/patience.h"
#include "agent/runtime/raw_clone.h"
#include "agent/runtime/sandbox.h"
#include "common/array.h"
#include "common/heap/peek.h"
#include "common/os/cpu.h"
#include "common/os/system.h"

enum {
    STACK_BYTES = 2048,
    POLL_MS = 50,
    MAX_BEHIND = 8,
    MAX_WRITTEN_BYTES = 256 * 1024,
    /* Those of pthread_create(), which a seccomp filter may insist on. */
    THREAD_FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                   CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID
};

enum request_state {
    REQUEST_POSTED,
    REQUEST_DONE,
    REQUEST_ABANDONED
};

struct request {
    _Alignas(16) char stack[STACK_BYTES];
    char thread_block[64]; /* has the stack protector's value on x86-64 */
    struct request *next;
    uint64_t key;
    pid_t process;
    _Atomic pid_t tid; /* 0 once the thread has ended */
    _Atomic enum request_state state;
    long number;
    long arguments[6];
    long result;
    _Alignas(8) char copies[];
};

/* Under the memory's lock, which a forked child resets. */
static struct request *behind;

struct file_place file_place_named(const char *name, uint64_t limit_ms)
{
    uint64_t key = 0;
    for (; *name != '\0'; name++) {
        key = key * 131 + (unsigned char)*name;
    }
    return (struct file_place){key, limit_ms};
}

/* Runs on a thread that has no thread-local data. */
__attribute__((no_sanitize("thread"))) static int serve(void *context)
{
    struct request *request = context;
    cpu_raw_syscall(SYS_prctl, (const long[6]){PR_SET_NAME, (long)"hpcmd-file"});
    /* A descriptor's number may be another file's by now, unless closing it is up to us. */
    if (request->state == REQUEST_ABANDONED && request->number != SYS_close) {
        return 0;
    }
    request->result = cpu_raw_syscall(request->number, request->arguments);
    if (atomic_exchange(&request->state, REQUEST_DONE) == REQUEST_ABANDONED &&
        request->number == SYS_openat && request->result >= 0) {
        cpu_raw_syscall(SYS_close, (const long[6]){request->result});
    }
    return 0;
}

/* Under the lock. */
static void free_ended(void)
{
    for (struct request **link = &behind; *link != NULL;) {
        struct request *request = *link;
        if (request->tid == 0 || request->process != getpid()) {
            *link = request->next;
            memory_free(request);
        } else {
            link = &request->next;
        }
    }
}

static bool is_hung(struct file_place place)
{
    size_t count = 0;
    bool has_key = false;
    memory_lock();
    free_ended();
    for (const struct request *request = behind; request != NULL; request = request->next) {
        has_key = has_key || request->key == place.key;
        count++;
    }
    memory_unlock();
    return has_key || count >= MAX_BEHIND;
}

bool file_call_is_behind(pid_t tid)
{
    bool is_found = false;
    memory_lock();
    free_ended();
    for (const struct request *request = behind; request != NULL; request = request->next) {
        is_found = is_found || tid == 0 || request->tid == tid;
    }
    memory_unlock();
    return is_found;
}

static struct request *make_request(long number, file_arguments arguments)
{
    size_t bytes = 0;
    for (size_t i = 0; i < FILE_ARGUMENTS; i++) {
        bytes += align_up(arguments[i].size, 8);
    }
    struct request *request = memory_alloc(sizeof *request + bytes);
    if (request == NULL) {
        return NULL;
    }
    request->number = number;
    char *copy = request->copies;
    for (size_t i = 0; i < FILE_ARGUMENTS; i++) {
        request->arguments[i] = arguments[i].size > 0 ? (long)copy : arguments[i].number;
        if (arguments[i].in != NULL) {
            memcpy(copy, arguments[i].in, arguments[i].size);
        }
        copy += align_up(arguments[i].size, 8);
    }
    return request;
}

static long call_directly(long number, file_arguments arguments)
{
    long values[6] = {0};
    for (size_t i = 0; i < FILE_ARGUMENTS; i++) {
        const void *data = arguments[i].in != NULL ? arguments[i].in : arguments[i].out;
        values[i] = data != NULL ? (long)data : arguments[i].number;
    }
    return cpu_raw_syscall(number, values);
}

/* Returns its id, or 0 or less. */
static long start_thread(struct request *request)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    long tid = raw_clone(serve, request, request->thread_block, THREAD_FLAGS, &request->tid);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return tid;
}

/* False if the thread stays behind. */
static bool await_thread(struct request *request, pid_t tid, uint64_t limit_ms)
{
    struct patience patience = patience_of_ms(limit_ms);
    while (request->tid != 0) {
        struct timespec timeout = {.tv_nsec = POLL_MS * NS_PER_MS};
        cpu_raw_syscall(SYS_futex,
                        (const long[6]){(long)&request->tid, FUTEX_WAIT, tid, (long)&timeout});
        if (keepalive_must_leave()) {
            patience_shorten(&patience, FILE_PATIENCE_MS);
        }
        /* A thread that is done only has to end. */
        enum request_state expected = REQUEST_POSTED;
        if (!patience_lasts(&patience) &&
            atomic_compare_exchange_strong(&request->state, &expected, REQUEST_ABANDONED)) {
            return false;
        }
    }
    guest_await_release(tid);
    return true;
}

static void leave_behind(struct request *request, struct file_place place)
{
    request->key = place.key;
    request->process = getpid();
    memory_lock();
    request->next = behind;
    behind = request;
    memory_unlock();
}

/* Returns what the kernel does. */
static long call(struct file_place place, long number, file_arguments arguments)
{
    /* An errand has a limit already. */
    bool needs_thread = sandbox_allows(USE_AGENT) && !guest_is(GUEST_ERRANDS);
    if (needs_thread && is_hung(place)) {
        if (number != SYS_close) {
            return -ETIME;
        }
        place.limit_ms = POLL_MS;
    }
    struct request *request = needs_thread ? make_request(number, arguments) : NULL;
    long tid = request != NULL ? start_thread(request) : 0;
    if (tid <= 0) {
        memory_free(request);
        return call_directly(number, arguments);
    }
    if (!await_thread(request, (pid_t)tid, place.limit_ms)) {
        leave_behind(request, place);
        return -ETIME;
    }
    long result = request->result;
    for (size_t i = 0; result >= 0 && i < FILE_ARGUMENTS; i++) {
        if (arguments[i].out != NULL) {
            memcpy(arguments[i].out, peek_pointer((uint64_t)request->arguments[i]),
                   arguments[i].size);
        }
    }
    memory_free(request);
    return result;
}

long file_call(struct file_place place, long number, file_arguments arguments)
{
    int saved_errno = errno;
    long result = call(place, number, arguments);
    errno = result < 0 ? (int)-result : saved_errno;
    return result < 0 ? -1 : result;
}

int file_open(struct file_place place, int folder, const char *path, int flags)
{
    return (int)file_call(place, SYS_openat,
                          (file_arguments){FILE_NUMBER(folder), FILE_TEXT(path),
                                           FILE_NUMBER(flags | O_CLOEXEC), FILE_NUMBER(0600)});
}

bool file_stat(struct file_place place, int folder, const char *path, struct stat *file, int flags)
{
    return file_call(place, SYS_newfstatat,
                     (file_arguments){FILE_NUMBER(folder), FILE_TEXT(path),
                                      FILE_OUT(file, sizeof *file), FILE_NUMBER(flags)}) == 0;
}

bool file_write_all(struct file_place place, int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t part = min_u64(size - done, MAX_WRITTEN_BYTES);
        long written =
            file_call(place, SYS_write,
                      (file_arguments){FILE_NUMBER(fd), FILE_IN((const char *)data + done, part),
                                       FILE_NUMBER(part)});
        if (written < 0 && errno != EINTR) {
            return false;
        }
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

bool file_close(struct file_place place, int fd)
{
    return file_call(place, SYS_close, (file_arguments){FILE_NUMBER(fd)}) == 0;
}
