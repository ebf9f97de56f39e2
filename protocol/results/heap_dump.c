#include <string.h>

#include "protocol/capture.h"
#include "protocol/hprof/writer.h"
#include "protocol/results/dump.h"
#include "protocol/results/results.h"

struct counted_sink {
    struct sink inner;
    uint64_t bytes;
};

static bool count_write(void *context, const void *data, size_t size, struct error *err)
{
    struct counted_sink *sink = context;
    sink->bytes += size;
    return sink->inner.write(sink->inner.context, data, size, err);
}

static bool count_skip(void *context, uint64_t size, struct error *err)
{
    struct counted_sink *sink = context;
    sink->bytes += size;
    return sink_zeros(&sink->inner, size, err);
}

/* What the CLI does with a capture, but without symbols. */
static bool write_hprof(struct heap *heap, bool with_contents, struct sink sink, struct error *err)
{
    struct hprof_writer *writer = hprof_writer_new(sink);
    struct capture_reader *reader =
        capture_reader_new(hprof_writer_consumer(writer), (struct namer){0});
    bool ok = writer != NULL && reader != NULL ? dump_capture(heap, CAPTURE_VERSION, with_contents,
                                                              capture_reader_sink(reader), err)
                                               : error_no_memory(err);
    capture_reader_free(reader);
    hprof_writer_free(writer);
    return ok;
}

static bool write_file(struct heap *heap, const json_t *params, struct sink sink, struct error *err)
{
    bool with_contents = json_get_flag(params, "contents");
    if (strcmp(json_get_text(params, "format"), "hprof") == 0) {
        return write_hprof(heap, with_contents, sink, err);
    }
    uint64_t version = json_get_figure(params, "capture_version");
    return dump_capture(heap, version != FIGURE_UNKNOWN ? version : CAPTURE_FIRST_VERSION,
                        with_contents, sink, err);
}

/* diagnose takes the heaps' footprints from a dump. If glibc's is the only heap, native_stats has
 * measured it already. */
static bool measure(const struct heap *heap, struct footprints *footprints, struct error *err)
{
    *footprints = (struct footprints){.beside_bytes = FIGURE_UNKNOWN};
    bool is_glibc_only = heap->coverage.listed_count == 1 &&
                         strcmp(heap->coverage.listed[0].name.allocator, "glibc") == 0;
    return is_glibc_only || footprints_measure(heap, footprints) || error_no_memory(err);
}

bool results_heap_dump(struct image *image, const json_t *params, struct sink file, json_t *result,
                       struct error *err)
{
    struct heap heap;
    struct footprints footprints;
    if (!heap_load(&heap, image, err) || !measure(&heap, &footprints, err) ||
        !heap_mark(&heap, err)) {
        return false;
    }
    struct counted_sink counted = {.inner = file};
    if (!write_file(&heap, params, (struct sink){count_write, count_skip, &counted}, err)) {
        return false;
    }
    json_put_figure(result, "blocks", heap.index.blocks);
    json_put_figure(result, "bytes", heap.index.bytes);
    json_put_figure(result, "heap_in_use_bytes", heap.totals.in_use_bytes);
    json_put_figure(result, "cached_bytes", heap.totals.cached_bytes);
    json_put_figure(result, "file_bytes", counted.bytes);
    json_put_figure(result, "interval_bytes", heap.interval_bytes);
    results_put_coverage(result, &heap);
    results_put_footprints(result, &heap, &footprints);
    if (image->origins != NULL) {
        results_put_modules(result, image);
    }
    return true;
}
