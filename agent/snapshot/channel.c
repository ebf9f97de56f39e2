#include "agent/snapshot/channel.h"

#include "common/array.h"
#include "common/os/system.h"

enum {
    DATA_FRAME_BYTES = 256 * 1024,
    PROGRESS_INTERVAL_MS = 100
};

static int channel_fd = -1;
static uint64_t next_progress_ns;

void channel_open(int fd)
{
    channel_fd = fd;
    next_progress_ns = clock_after_ms(PROGRESS_INTERVAL_MS);
}

void channel_send(enum frame_kind kind, uint64_t number, const void *data, size_t size)
{
    channel_write(channel_fd, &(struct frame_header){kind, number, size}, data);
}

static bool send_data(void *context, const void *data, size_t size, struct error *err)
{
    (void)context;
    (void)err;
    for (size_t done = 0; done < size; done += DATA_FRAME_BYTES) {
        channel_send(FRAME_DATA, 0, (const char *)data + done,
                     min_u64(size - done, DATA_FRAME_BYTES));
    }
    return true;
}

static bool send_zeros(void *context, uint64_t size, struct error *err)
{
    (void)context;
    (void)err;
    channel_send(FRAME_ZEROS, size, NULL, 0);
    return true;
}

struct sink channel_sink(void)
{
    return (struct sink){send_data, send_zeros, NULL};
}

void progress_report(unsigned first_percent, unsigned last_percent, uint64_t done, uint64_t total)
{
    if (channel_fd >= 0 && clock_now_ns() >= next_progress_ns) {
        next_progress_ns = clock_after_ms(PROGRESS_INTERVAL_MS);
        channel_send(FRAME_PROGRESS,
                     first_percent +
                         (last_percent - first_percent) * min_u64(done, total) / max_u64(total, 1),
                     NULL, 0);
    }
}
