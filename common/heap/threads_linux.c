#include "common/heap/threads.h"

#include "common/os/system.h"

void threads_free(struct host_threads *threads)
{
    ARRAY_FREE(&threads->list);
    ARRAY_FREE(&threads->watches);
}

bool threads_has_ended(const struct host_threads *threads, uint64_t pointer)
{
    for (size_t i = 0; i < threads->list.count; i++) {
        const struct host_thread *thread = &threads->list.items[i];
        if (!thread->is_gone && (thread->pointer == pointer || thread->pointer == 0)) {
            return false;
        }
    }
    return true;
}

bool threads_find_stack(const struct host_threads *threads, uint64_t pointer, pid_t tid,
                        const uint64_t *block, size_t words, struct range *stack)
{
    /* The thread's id follows a link to another thread's block, and may be just their distance. */
    size_t id_at = 0;
    while (id_at < words && (uint32_t)block[id_at] != (uint32_t)tid) {
        id_at++;
    }
    /* The fields' offsets differ between versions, but no other pair of neighbours describes
     * memory that ends just above the block and its TLS. */
    uint64_t highest_end =
        tls_extent(pointer, threads->tls_bytes + TLS_SURPLUS_BYTES).end + system_page_size();
    for (size_t i = 0; i + 1 < words; i++) {
        uint64_t end = block[i] + block[i + 1];
        if (i + 1 != id_at && block[i] > block[i + 1] &&
            block[i + 1] >= 4 * (uint64_t)THREAD_BLOCK_BYTES && block[i] < pointer &&
            end > pointer && end <= highest_end) {
            *stack = (struct range){block[i], end};
            return true;
        }
    }
    return false;
}
