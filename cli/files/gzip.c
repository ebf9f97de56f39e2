#include "cli/files/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "common/array.h"

enum {
    MEMBER_BYTES = 1024 * 1024,
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
    MEMORY_LEVEL = 8,
    UNIX = 3
};

struct gzip {
    z_stream stream;
    gz_header header;
    struct sink target;
    uint64_t member_bytes;
    unsigned char compressed[256 * 1024];
};

struct gzip *gzip_new(struct sink target, bool in_blocks)
{
    static unsigned char comment[] = "HPROF BLOCKSIZE=1048576";
    struct gzip *gzip = memory_alloc(sizeof *gzip);
    if (gzip == NULL || deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS,
                                     MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
        memory_free(gzip);
        return NULL;
    }
    gzip->target = target;
    gzip->member_bytes = in_blocks ? MEMBER_BYTES : UINT64_MAX;
    gzip->header = (gz_header){.comment = in_blocks ? comment : NULL, .os = UNIX};
    deflateSetHeader(&gzip->stream, &gzip->header);
    return gzip;
}

static bool run_deflate(struct gzip *gzip, int flush, struct error *err)
{
    do {
        gzip->stream.next_out = gzip->compressed;
        gzip->stream.avail_out = sizeof gzip->compressed;
        deflate(&gzip->stream, flush);
        if (!gzip->target.write(gzip->target.context, gzip->compressed,
                                sizeof gzip->compressed - gzip->stream.avail_out, err)) {
            return false;
        }
    } while (gzip->stream.avail_out == 0);
    return true;
}

static bool compress_bytes(void *context, const void *data, size_t size, struct error *err)
{
    struct gzip *gzip = context;
    for (size_t done = 0; done < size;) {
        if (gzip->stream.total_in == gzip->member_bytes) {
            if (!run_deflate(gzip, Z_FINISH, err)) {
                return false;
            }
            gzip->header.comment = NULL;
            deflateReset(&gzip->stream);
        }
        gzip->stream.next_in = (const unsigned char *)data + done;
        gzip->stream.avail_in = (uInt)min_u64(min_u64(size - done, MEMBER_BYTES),
                                              gzip->member_bytes - gzip->stream.total_in);
        done += gzip->stream.avail_in;
        if (!run_deflate(gzip, Z_NO_FLUSH, err)) {
            return false;
        }
    }
    return true;
}

struct sink gzip_sink(struct gzip *gzip)
{
    return (struct sink){.write = compress_bytes, .context = gzip};
}

bool gzip_finish(struct gzip *gzip, struct error *err)
{
    return run_deflate(gzip, Z_FINISH, err);
}

void gzip_free(struct gzip *gzip)
{
    if (gzip != NULL) {
        deflateEnd(&gzip->stream);
        memory_free(gzip);
    }
}
