#include "cli/graph/growth.h"

static json_int_t number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* The list of the holders that have this one's kind and name. */
static json_t *namesakes(json_t *by_kind, const json_t *holder)
{
    const char *kind = json_get_text(holder, "kind");
    const char *name = json_get_text(holder, "name");
    json_t *by_name = json_object_get(by_kind, kind);
    by_name = by_name != NULL ? by_name : json_put_object(by_kind, kind);
    json_t *list = json_object_get(by_name, name);
    return list != NULL ? list : json_put_array(by_name, name);
}

static bool compare(json_t *holder, const json_t *before, json_t *growth)
{
    json_int_t bytes = number_in(holder, "retained_bytes") - number_in(before, "retained_bytes");
    json_int_t blocks = number_in(holder, "retained_blocks") - number_in(before, "retained_blocks");
    if (json_object_set_new(holder, "retained_bytes_delta", json_integer(bytes)) != 0 ||
        json_object_set_new(holder, "retained_blocks_delta", json_integer(blocks)) != 0) {
        return false;
    }
    if (bytes == 0 && blocks == 0) {
        return true;
    }
    json_t *entry = json_copy(holder);
    json_object_del(entry, "types");
    return json_array_append_new(growth, entry) == 0;
}

/* Takes the largest namesake that is left. */
static const json_t *take_match(json_t *unmatched, const json_t *holder)
{
    json_t *list = namesakes(unmatched, holder);
    size_t count = json_array_size(list);
    const json_t *match = count > 0 ? json_array_get(list, count - 1) : NULL;
    json_array_remove(list, count - 1);
    return match;
}

bool growth_put_holders(json_t *result, const json_t *base, struct error *err)
{
    const json_t *earlier = json_object_get(base, "holders");
    json_t *unmatched = json_object();
    json_t *growth = json_put_array(result, "holder_growth");
    bool ok = growth != NULL;
    for (size_t i = json_array_size(earlier); ok && i-- > 0;) {
        json_t *holder = json_array_get(earlier, i);
        ok = json_array_append(namesakes(unmatched, holder), holder) == 0;
    }
    size_t i = 0;
    json_t *holder = NULL;
    json_array_foreach (json_object_get(result, "holders"), i, holder) {
        ok = ok && compare(holder, take_match(unmatched, holder), growth);
    }
    json_array_foreach (earlier, i, holder) {
        const json_t *left = take_match(unmatched, holder);
        if (left != NULL) {
            json_t *gone = json_deep_copy(left);
            json_put_figure(gone, "retained_bytes", 0);
            json_put_figure(gone, "retained_blocks", 0);
            ok = ok && compare(gone, left, growth);
            json_decref(gone);
        }
    }
    json_decref(unmatched);
    return (ok && json_sort_down(growth, "retained_bytes_delta")) || error_no_memory(err);
}
