#include "cli/commands/view.h"
#include "cli/render/resident.h"

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    struct table table = {.alignment = "lr"};
    const json_t *heaps = json_object_get(result, "heaps");
    for (size_t i = 0; i < json_array_size(heaps); i++) {
        const json_t *heap = json_array_get(heaps, i);
        const json_t *written = json_object_get(heap, "written");
        const json_t *parts = written != NULL ? written : json_object_get(heap, "resident");
        table_row(&table, "%s\t", resident_heap_name(heap).text);
        table_row(&table, "  blocks\t%s", label_count(heap, "blocks").text);
        table_bytes(&table, "  allocated", heap, "bytes");
        if (parts != NULL) {
            table_row(&table, "  %s\t%s", written != NULL ? "on written pages" : "resident",
                      units_bytes(resident_sum(parts)).text);
            resident_add_heap_rows(&table, parts);
        }
    }
    table_bytes(&table, "Anonymous memory in no heap or stack", result, "unexamined_bytes");
    table_flush(&table, out);
}

const struct view view_heaps = {.render = render};
