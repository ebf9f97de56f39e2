#include "cli/owners/flat.h"

static void add_to(json_t *owner, const char *key, uint64_t amount)
{
    json_int_t before = json_integer_value(json_object_get(owner, key));
    json_put_figure(owner, key, (uint64_t)before + amount);
}

static bool charge(json_t *owners, json_t *by_name, const json_t *holder)
{
    const json_t *sharer = json_array_get(json_object_get(holder, "held_by"), 0);
    const json_t *root = sharer != NULL ? sharer : holder;
    const char *name = json_get_text(root, "name");
    json_t *owner = json_object_get(by_name, name);
    if (owner == NULL) {
        owner = json_push_object(owners);
        json_put_text(owner, "name", name);
        json_put_text(owner, "path", name);
        json_object_set(owner, "kind", json_object_get(root, "kind"));
        json_object_set(owner, "types", json_object_get(holder, "types"));
        json_object_set(owner, "sites", json_object_get(holder, "sites"));
    }
    uint64_t bytes = json_get_figure(holder, "retained_bytes");
    add_to(owner, "bytes", bytes);
    add_to(owner, "blocks", json_get_figure(holder, "retained_blocks"));
    add_to(owner, "own_bytes", bytes);
    add_to(owner, "shared_bytes", sharer != NULL ? bytes : 0);
    return json_object_set(by_name, name, owner) == 0;
}

bool flat_put_owners(json_t *result, struct error *err)
{
    const json_t *holders = json_object_get(result, "holders");
    if (holders == NULL || json_object_get(result, "owners") != NULL) {
        return true;
    }
    json_t *owners = json_put_array(result, "owners");
    json_t *by_name = json_object();
    bool ok = owners != NULL;
    for (size_t i = 0; ok && i < json_array_size(holders); i++) {
        ok = charge(owners, by_name, json_array_get(holders, i));
    }
    json_decref(by_name);
    return (ok && json_sort_down(owners, "bytes")) || error_no_memory(err);
}
