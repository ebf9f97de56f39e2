/* Lists the threads of a running process from /proc. */
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/heap/threads.h"
#include "common/id_map.h"
#include "common/os/proc.h"

uint64_t threads_robust_list(pid_t tid)
{
    uint64_t head = 0;
    size_t size = 0;
    return syscall(SYS_get_robust_list, tid, &head, &size) == 0 ? head : 0;
}

static uint64_t pointer_of(const struct host_threads *threads, pid_t tid)
{
    /* Each thread registers a list head that lies in its control block. This needs no ptrace. */
    uint64_t head = threads->robust_offset < THREAD_BLOCK_BYTES ? threads_robust_list(tid) : 0;
    return head != 0 ? head - threads->robust_offset : 0;
}

static bool describe(const struct host_threads *threads, struct host_thread *thread,
                     struct buffer *text)
{
    if (threads->renumbered &&
        proc_read(text, "/proc/%d/task/%d/status", threads->proc_pid, thread->proc_tid)) {
        thread->tid = proc_innermost_id(text->data, "NSpid", thread->proc_tid);
    }
    if (!proc_read(text, "/proc/%d/task/%d/stat", threads->proc_pid, thread->proc_tid)) {
        return false;
    }
    const char *name = strchr(text->data, '(');
    const char *name_end = strrchr(text->data, ')');
    if (name == NULL || name_end == NULL) {
        return false;
    }
    snprintf(thread->name, sizeof thread->name, "%.*s", (int)(name_end - name - 1), name + 1);
    thread->state = proc_stat_field(text->data, 3)[0];
    thread->is_agent = threads->is_ours(thread);
    thread->pointer = pointer_of(threads, thread->tid);
    return thread->state != 'Z' && thread->state != 'X';
}

bool threads_refresh(struct host_threads *threads, struct error *err)
{
    pid_list tids = {0};
    struct id_map known = {0};
    struct buffer text = {0};
    bool ok = proc_list(&tids, "/proc/%d/task", threads->proc_pid) ||
              error_errno(err, ERROR_FAILED, "cannot list the threads");
    for (size_t i = 0; ok && i < threads->list.count; i++) {
        uint64_t *seen = id_map_slot(&known, (uint64_t)threads->list.items[i].proc_tid);
        if (seen == NULL) {
            ok = error_no_memory(err);
            break;
        }
        *seen = 1;
    }
    for (size_t i = 0; ok && i < tids.count; i++) {
        struct host_thread thread = {.tid = tids.items[i], .proc_tid = tids.items[i]};
        if (id_map_get(&known, (uint64_t)thread.proc_tid) == 0 &&
            describe(threads, &thread, &text)) {
            ok = ARRAY_PUSH(&threads->list, thread) || error_no_memory(err);
        }
    }
    ok = ok && (!text.failed || error_no_memory(err));
    ARRAY_FREE(&tids);
    id_map_free(&known);
    buffer_free(&text);
    return ok;
}

void threads_infer_pointers(struct host_threads *threads)
{
    struct host_thread *end = threads->list.items + threads->list.count;
    for (const struct host_thread *thread = threads->list.items;
         thread < end && threads->robust_offset >= THREAD_BLOCK_BYTES; thread++) {
        if (thread->pointer != 0) {
            threads->robust_offset = threads_robust_list(thread->tid) - thread->pointer;
        }
    }
    for (struct host_thread *thread = threads->list.items; thread < end; thread++) {
        if (thread->pointer == 0 && !thread->is_gone) {
            thread->pointer = pointer_of(threads, thread->tid);
        }
    }
}
