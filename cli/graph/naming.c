#include "cli/graph/naming.h"

#include <inttypes.h>

#include "cli/graph/span.h"

bool naming_is_possible(pid_t pid, const struct heap_catalog *catalog)
{
    for (size_t i = 0; catalog->has_offsets && i < catalog->modules.count; i++) {
        if (naming_reads_module(pid, &catalog->modules.items[i])) {
            return true;
        }
    }
    return false;
}

bool naming_reads_module(pid_t pid, const struct heap_module *module)
{
    return !debug_info_skips(module) && debug_info_exists(pid, module);
}

bool naming_is_wanted(const struct graph *graph)
{
    return graph->wants_types;
}

bool naming_leave_to_dump(struct graph *graph)
{
    bool wanted_owners = graph->wants_owners;
    graph->wants_types = graph->wants_owners = false;
    return wanted_owners;
}

struct block_type naming_of_block(const struct graph *graph, uint32_t block)
{
    const struct shape *shape = graph_shape(graph, block);
    return (struct block_type){graph_form(graph, block)->is_named ? shape->form : 0,
                               graph->names.items[shape->name]};
}

/* Returns whether there was any step. */
static bool append_steps(struct debug_info *info, struct type *type, uint64_t offset, bool follows,
                         struct buffer *out)
{
    struct steps steps = {.count = 0};
    members_trace(info, type, offset, members_pointer(info, type, offset), &steps);
    for (const struct step *step = steps.list; step < steps.list + steps.count; step++) {
        if (step->name != NULL) {
            buffer_printf(out, "%s%s", follows ? "." : "", step->name);
        } else if (step->count > 0 || step->index > 0) {
            buffer_printf(out, "[%" PRIu64 "]", step->index);
        } else {
            buffer_printf(out, "%s", type->shape != NULL ? "value" : "[0]");
        }
        follows = true;
    }
    return steps.count > 0;
}

bool naming_append_member(const struct graph *graph, uint32_t type_number, uint64_t offset,
                          struct buffer *out)
{
    const struct form *form = &graph->forms.items[type_number];
    if (!form_covers(form, offset)) {
        return false;
    }
    if (form->is_array) {
        buffer_printf(out, "[%" PRIu64 "]", (offset - form->shift) / form->type->size);
    }
    if (append_steps(graph->debug_info, form->type, form_offset(form, offset), form->is_array,
                     out) ||
        form->is_array) {
        return true;
    }
    const struct type *pointer = form_pointer(graph->debug_info, form, offset);
    if (pointer == NULL || form->type->shape == NULL) {
        return false;
    }
    buffer_printf(out, "%s", type_owns(pointer) ? "link" : "back");
    return true;
}

bool naming_append_global(const struct graph *graph, uint64_t address, struct buffer *out)
{
    struct variable variable;
    if (graph->debug_info == NULL ||
        !debug_info_find_global(graph->debug_info, address, &variable)) {
        return false;
    }
    buffer_printf(out, "%s", variable.name);
    append_steps(graph->debug_info, variable.type, address - variable.address, true, out);
    return true;
}
