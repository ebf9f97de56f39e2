#include "cli/profile/java.h"

#include <string.h>

#include "cli/profile/profile.h"
#include "common/array.h"
#include "common/text.h"

enum {
    MIN_SHARE_DIVISOR = 10 /* of the live bytes of malloc */
};

static const struct holder {
    const char *methods[2]; /* how the innermost of Java's frames start */
    const char *name;
    const char *remedy;
} holders[] = {
    {{"java.util.zip.Deflater.", "java.util.zip.Inflater."},
     "zlib streams",
     "call end() on each Deflater and Inflater, or close the stream that owns it"},
    {{"java.nio.DirectByteBuffer.<init>", "java.nio.DirectByteBuffer.<init>"},
     "direct buffers",
     "reuse them, or limit them with -XX:MaxDirectMemorySize"},
};

/* What the JVM allocates for itself meanwhile, as for a class that it loads, is not the object's.
 */
static const char *allocating_method(const json_t *site)
{
    const json_t *frames = json_object_get(site, "frames");
    bool is_asked_for = false;
    for (size_t i = 0; i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i);
        const char *function = json_get_text(frame, "function");
        if (text_starts_with(function, "jdk.internal.misc.Unsafe.allocateMemory")) {
            is_asked_for = true;
        } else if (strcmp(json_get_text(frame, "language"), "java") == 0) {
            return is_asked_for ? function : "";
        } else {
            is_asked_for = strstr(json_get_text(frame, "module"), "libjvm.so") == NULL;
        }
    }
    return "";
}

static int64_t sum_held(const json_t *sites, const struct holder *holder)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < json_array_size(sites); i++) {
        const json_t *site = json_array_get(sites, i);
        const char *method = allocating_method(site);
        if (!profile_is_mmap(site) && (text_starts_with(method, holder->methods[0]) ||
                                       text_starts_with(method, holder->methods[1]))) {
            bytes += (uint64_t)profile_amount(site, MEASURE_LIVE_BYTES);
        }
    }
    return (int64_t)bytes;
}

void java_put_note(json_t *result)
{
    int64_t min_bytes = profile_amount(result, MEASURE_LIVE_BYTES) / MIN_SHARE_DIVISOR;
    for (const struct holder *holder = holders; holder < holders + COUNT_OF(holders); holder++) {
        int64_t bytes = sum_held(json_object_get(result, "sites"), holder);
        if (bytes > 0 && bytes >= min_bytes) {
            json_put_note(result,
                          "Java objects hold %s%s of native memory as %s, a usual cause of growth "
                          "outside the Java heap. It stays until they are collected: %s",
                          units_bytes((uint64_t)bytes).text, profile_is_diff(result) ? " more" : "",
                          holder->name, holder->remedy);
        }
    }
}
