/* Makes each variable of each module a root, as a global of a C program is.
 *
 * Every function leads to its module's dict, so by way of those dicts everything would reach
 * everything. Their own words therefore do not count, and the roots stand in for them.
 */
#include <string.h>

#include "common/runtimes/python/reader.h"

enum {
    IS_MODULE_DICT = 1,
    IS_NAMED
};

void variables_begin(struct reader *reader, const struct host_thread *thread, const char *name)
{
    uint64_t next = reader->layouts->variables.count;
    READER_PUSH(reader, &reader->roots,
                (struct root_range){{next, next},
                                    thread != NULL ? ROOT_FRAME : ROOT_GLOBAL,
                                    thread,
                                    layouts_keep_text(reader->layouts, name)});
}

void variables_add(struct reader *reader, uint64_t word)
{
    READER_PUSH(reader, &reader->layouts->variables, word);
    if (!reader->layouts->failed) {
        reader->roots.items[reader->roots.count - 1].range.end++;
    }
}

void variables_publish(struct reader *reader)
{
    const address_list *words = &reader->layouts->variables;
    uint64_t start = peek_expose(words->items, words->count * WORD).start;
    for (size_t i = 0; i < reader->roots.count; i++) {
        struct root_range root = reader->roots.items[i];
        root.range = (struct range){start + root.range.start * WORD, start + root.range.end * WORD};
        READER_PUSH(reader, &reader->heap->roots, root);
    }
}

static void begin_global(struct reader *reader, const char *module, const char *name)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s.%s", module, name);
    variables_begin(reader, NULL, buffer_text(&text));
    buffer_free(&text);
}

static uint64_t dict_of_module(struct reader *reader, uint64_t object)
{
    const struct class *class = classes_of(reader, object);
    return class != NULL && class->kind == KIND_MODULE
               ? python_word(&reader->build, object + MODULE_DICT)
               : 0;
}

/* Returns whether the mark has changed. */
static bool mark(struct reader *reader, struct id_map *seen, uint64_t address, uint64_t how)
{
    uint64_t *slot = id_map_slot(seen, address);
    reader->layouts->failed |= slot == NULL;
    if (slot == NULL || *slot == how) {
        return false;
    }
    *slot = how;
    return true;
}

/* A module has a root of its own, and so has a function or a class that it has imported. */
static bool has_other_root(struct reader *reader, struct id_map *seen, uint64_t value)
{
    const struct class *class = classes_of(reader, value);
    if (class != NULL && (class->kind == KIND_FUNCTION || class->kind == KIND_TYPE)) {
        return !mark(reader, seen, value, IS_NAMED);
    }
    return id_map_get(seen, dict_of_module(reader, value)) != 0;
}

static void add_module(struct reader *reader, struct id_map *seen, uint64_t module)
{
    uint64_t dict = dict_of_module(reader, module);
    struct table table;
    if (!dicts_read(reader, dict, &table) || !mark(reader, seen, dict, IS_NAMED)) {
        return;
    }
    const char *name = strings_text(reader, dicts_get(reader, dict, "__name__"));
    name = name != NULL ? name : "(a module without a name)";
    begin_global(reader, name, "__dict__");
    variables_add(reader, module);
    variables_add(reader, dict);
    for (uint64_t i = 0; i < table.count; i++) {
        variables_add(reader, table_key(&table, i));
        if (strings_name(reader, table_key(&table, i)) == NULL) {
            variables_add(reader, table_value(&table, i));
        }
    }
    for (uint64_t i = 0; i < table.count; i++) {
        const char *variable = strings_name(reader, table_key(&table, i));
        uint64_t value = table_value(&table, i);
        struct block_ref block;
        if (variable != NULL && index_find(&reader->heap->index, value, &block) &&
            !has_other_root(reader, seen, value)) {
            begin_global(reader, name, variable);
            variables_add(reader, value);
        }
    }
    parts_claim(reader, table.block, reader->part_types[PART_DICT_TABLE], 0, 0);
}

/* Of two variables with one value, the first is its owner. An import puts a module at the end of
 * sys.modules when it has run, so one that makes a value comes before those that import it. Only
 * __main__ is there from the start. */
static void add_modules(struct reader *reader, struct id_map *seen, const struct table *modules)
{
    for (uint64_t i = 0; i < modules->count; i++) {
        uint64_t dict = dict_of_module(reader, table_value(modules, i));
        struct table table;
        if (id_map_get(seen, dict) == 0 && dicts_read(reader, dict, &table)) {
            mark(reader, seen, dict, IS_MODULE_DICT);
        }
    }
    uint64_t main_module = 0;
    for (uint64_t i = 0; i < modules->count; i++) {
        uint64_t module = table_value(modules, i);
        if (strings_equal(reader, table_key(modules, i), "__main__")) {
            main_module = module;
        } else if (module != main_module) {
            add_module(reader, seen, module);
        }
    }
    add_module(reader, seen, main_module);
}

/* Each interpreter has its own module sys. */
void variables_add_globals(struct reader *reader)
{
    struct id_map seen = {0};
    for (size_t i = 0; i < reader->modules.count; i++) {
        uint64_t dict = dict_of_module(reader, reader->modules.items[i]);
        struct table modules;
        if (strings_equal(reader, dicts_get(reader, dict, "__name__"), "sys") &&
            dicts_read(reader, dicts_get(reader, dict, "modules"), &modules)) {
            add_modules(reader, &seen, &modules);
        }
    }
    id_map_free(&seen);
}
