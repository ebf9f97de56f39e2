#include "common/sink.h"

#include "common/array.h"

bool sink_zeros(const struct sink *sink, uint64_t size, struct error *err)
{
    /* Not const, so that it takes no room in the binary. */
    static char zeros[65536];
    if (sink->skip != NULL) {
        return sink->skip(sink->context, size, err);
    }
    while (size > 0) {
        size_t piece = min_u64(size, sizeof zeros);
        if (!sink->write(sink->context, zeros, piece, err)) {
            return false;
        }
        size -= piece;
    }
    return true;
}
