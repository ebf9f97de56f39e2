/* The classes: those that readers expect of Java, one for each type and size, one for each global.
 */
#include <inttypes.h>

#include "common/heap/names.h"
#include "common/runtimes/frames/frame.h"
#include "common/text.h"
#include "protocol/hprof/parts.h"

enum {
    SMALL_WORDS = HEAP_SMALL_BYTES / HEAP_WORD_BYTES,
    MAX_TYPE_NAME_BYTES = 7000,
    NO_SUPER = FIXED_CLASSES
};

struct field {
    uint64_t name;
    enum hprof_type type; /* of an instance field; static ones are references */
    uint64_t value;
};

struct declared_class {
    uint64_t id;
    uint64_t name;
    uint64_t super;
    uint64_t size;
    uint32_t trace;
    size_t first_field;
    size_t statics; /* these come first */
    size_t fields;
};

struct hprof_classes {
    struct hprof_writer *writer;
    ARRAY(struct declared_class) list;
    ARRAY(struct field) fields;
    uint64_t word_names[SMALL_WORDS];
    uint64_t content_names[SMALL_WORDS];
    uint64_t content_bases[SMALL_WORDS + 1]; /* by words */
    uint32_t trace;                          /* for the classes that are added next */
    struct buffer name;
    bool failed;
};

static const struct {
    const char *name;
    unsigned super;
    unsigned size;
} fixed[FIXED_CLASSES] = {
    [CLASS_OBJECT] = {"java/lang/Object", NO_SUPER, 16},
    [CLASS_CLASS] = {"java/lang/Class", CLASS_OBJECT, 0},
    [CLASS_LOADER] = {"java/lang/ClassLoader", CLASS_OBJECT, 16},
    [CLASS_STRING] = {"java/lang/String", CLASS_OBJECT, 24},
    [CLASS_THREAD] = {"java/lang/Thread", CLASS_OBJECT, 40},
    [CLASS_REFERENCE] = {"java/lang/ref/Reference", CLASS_OBJECT, 24},
    [CLASS_WEAK] = {"java/lang/ref/WeakReference", CLASS_REFERENCE, 24},
    [CLASS_SOFT] = {"java/lang/ref/SoftReference", CLASS_REFERENCE, 24},
    [CLASS_FINAL] = {"java/lang/ref/FinalReference", CLASS_REFERENCE, 24},
    [CLASS_PHANTOM] = {"java/lang/ref/PhantomReference", CLASS_REFERENCE, 24},
    [CLASS_BOOLEANS] = {"[Z", CLASS_OBJECT, 0},
    [CLASS_CHARS] = {"[C", CLASS_OBJECT, 0},
    [CLASS_FLOATS] = {"[F", CLASS_OBJECT, 0},
    [CLASS_DOUBLES] = {"[D", CLASS_OBJECT, 0},
    [CLASS_BYTES] = {"[B", CLASS_OBJECT, 0},
    [CLASS_SHORTS] = {"[S", CLASS_OBJECT, 0},
    [CLASS_INTS] = {"[I", CLASS_OBJECT, 0},
    [CLASS_LONGS] = {"[J", CLASS_OBJECT, 0},
    [CLASS_NATIVE] = {"native", CLASS_OBJECT, 16},
    /* MAT charges nothing for the fields of a class without a superclass. */
    [CLASS_BLOCK] = {HPROF_BLOCK, NO_SUPER, 16},
    [CLASS_TAIL] = {HPROF_TAIL, NO_SUPER, 16},
    [CLASS_HUGE] = {HPROF_HUGE_ARRAY, CLASS_OBJECT, 0},
    [CLASS_ROOTS] = {HPROF_ROOTS_ARRAY, CLASS_OBJECT, 0},
    [CLASS_FRAME] = {HPROF_FRAME_ARRAY, CLASS_OBJECT, 0},
    [CLASS_REGISTERS] = {HPROF_REGISTERS_ARRAY, CLASS_OBJECT, 0},
    [CLASS_TLS] = {HPROF_TLS_ARRAY, CLASS_OBJECT, 0},
    [CLASS_LEAKED] = {HPROF_LEAKED, CLASS_OBJECT, 24},
    /* MAT's report of top components looks this class up. */
    [CLASS_OBJECTS] = {"[Ljava/lang/Object;", CLASS_OBJECT, 0},
    [CLASS_ANNEX] = {HPROF_ANNEX, NO_SUPER, 16},
};

static void add_class(struct hprof_classes *classes, uint64_t id, uint64_t name, uint64_t super,
                      uint64_t size)
{
    struct declared_class class = {id,   name,           super,
                                   size, classes->trace, .first_field = classes->fields.count};
    classes->failed = classes->failed || !ARRAY_PUSH(&classes->list, class);
}

/* These two add to the last class. */
static void add_field(struct hprof_classes *classes, uint64_t name, enum hprof_type type)
{
    classes->failed =
        classes->failed || !ARRAY_PUSH(&classes->fields, (struct field){name, type, 0});
    if (!classes->failed) {
        classes->list.items[classes->list.count - 1].fields++;
    }
}

static void add_static(struct hprof_classes *classes, uint64_t name, uint64_t value)
{
    classes->failed =
        classes->failed || !ARRAY_PUSH(&classes->fields, (struct field){name, HPROF_OBJECT, value});
    if (!classes->failed) {
        classes->list.items[classes->list.count - 1].statics++;
    }
}

static void add_words(struct hprof_classes *classes, const uint64_t *names, size_t first,
                      size_t end)
{
    for (size_t word = first; word < end; word++) {
        add_field(classes, names[word], HPROF_OBJECT);
    }
}

static void declare_fixed(struct hprof_classes *classes, enum fixed_class which)
{
    struct hprof_writer *writer = classes->writer;
    unsigned super = fixed[which].super;
    add_class(classes, fixed_class_id(which), hprof_new_string(writer, "%s", fixed[which].name),
              super == NO_SUPER ? 0 : fixed_class_id(super), fixed[which].size);
    if (which == CLASS_STRING) {
        add_field(classes, hprof_new_string(writer, "value"), HPROF_OBJECT);
    } else if (which == CLASS_THREAD) {
        add_field(classes, hprof_new_string(writer, "name"), HPROF_OBJECT);
        add_field(classes, hprof_new_string(writer, "tid"), HPROF_LONG);
        add_field(classes, hprof_new_string(writer, "priority"), HPROF_INT);
        add_field(classes, hprof_new_string(writer, "daemon"), HPROF_BOOLEAN);
    } else if (which == CLASS_REFERENCE) {
        add_field(classes, hprof_new_string(writer, "referent"), HPROF_OBJECT);
    } else if (which == CLASS_BLOCK || which == CLASS_TAIL) {
        add_words(classes, classes->word_names, 0, which == CLASS_BLOCK ? 2 : HPROF_TAIL_WORDS);
    } else if (which == CLASS_LEAKED) {
        writer->leak_array =
            hprof_new_array_id(writer, min_u64(writer->catalog->blocks, LEAK_ARRAY_LENGTH));
        writer->leak_holder = hprof_new_id(writer);
        add_static(classes, hprof_new_string(writer, "all"), writer->leak_holder);
        add_field(classes, hprof_new_string(writer, "blocks"), HPROF_OBJECT);
    } else if (which == CLASS_ANNEX) {
        for (size_t at = 0; at < ANNEX_BYTES; at += sizeof(uint64_t)) {
            add_field(classes, hprof_new_string(writer, "raw+0x%zx", at), HPROF_LONG);
        }
    }
}

/* The superclass of blocks of so many words. It has the first two of `fields`, and with contents it
 * carries them as longs. */
static uint64_t base_class(struct hprof_classes *classes, const uint64_t *fields, size_t words)
{
    struct hprof_writer *writer = classes->writer;
    bool has_contents = writer->catalog->has_contents;
    bool is_usual = fields[0] == classes->word_names[0] && fields[1] == classes->word_names[1];
    if (is_usual && !has_contents) {
        return fixed_class_id(CLASS_BLOCK);
    }
    if (is_usual && classes->content_bases[words] != 0) {
        return classes->content_bases[words];
    }
    uint64_t id = hprof_new_id(writer);
    add_class(classes, id, hprof_new_string(writer, HPROF_BLOCK), 0, HPROF_INSTANCE_HEADER_BYTES);
    add_words(classes, fields, 0, 2);
    for (size_t word = 0; has_contents && word < words; word++) {
        add_field(classes, classes->content_names[word], HPROF_LONG);
    }
    if (is_usual) {
        classes->content_bases[words] = id;
    }
    return id;
}

/* Gives each word of the type's small blocks the string that names it. */
static void name_fields(struct hprof_classes *classes, uint32_t type, uint64_t fields[SMALL_WORDS])
{
    struct hprof_writer *writer = classes->writer;
    const struct hprof_names *names = writer->names;
    uint64_t sizes =
        hprof_is_named(writer, type) ? writer->catalog->types.items[type].small_sizes : 0;
    memcpy(fields, classes->word_names, sizeof classes->word_names);
    for (size_t word = 0; word < SMALL_WORDS && sizes >> word != 0; word++) {
        classes->name.size = 0;
        if (names->member(names->context, type, word * HEAP_WORD_BYTES, &classes->name) &&
            classes->name.size > 0) {
            fields[word] = hprof_new_string(writer, "%s", buffer_text(&classes->name));
        }
    }
}

/* Neither MAT nor VisualVM shows an object's own trace, so its site is in its class's name too. */
static const char *site_of(const struct heap_type *type)
{
    for (size_t i = 0; i < type->frames.count; i++) {
        if (frame_language(type->frames.items[i].pc) != LANGUAGE_NATIVE) {
            return type->frames.items[i].name;
        }
    }
    size_t frame = 0;
    while (frame + 1 < type->frames.count && names_is_wrapper(type->frames.items[frame].name)) {
        frame++;
    }
    return type->frames.count > 0 ? type->frames.items[frame].name : "";
}

/* The tools would take these names for Java's own types, or for descriptors of arrays. */
static bool is_reserved(const char *name, size_t length)
{
    static const char *const primitives[] = {"boolean", "char", "float", "double", "byte",
                                             "short",   "int",  "long",  "void"};
    bool found = name[0] == '[';
    for (size_t i = 0; i < COUNT_OF(primitives); i++) {
        found = found || (strlen(primitives[i]) == length && text_starts_with(name, primitives[i]));
    }
    return found;
}

/* `size` is 0 for the class of the type's large blocks. Only its name may end in "[]". */
static uint64_t name_class(struct hprof_classes *classes, const struct heap_type *type,
                           uint64_t size)
{
    struct buffer *out = &classes->name;
    bool is_untyped = type->name[0] == '\0';
    bool is_array = text_ends_with(type->name, "[]");
    const char *name = is_untyped ? HPROF_UNTYPED : type->name;
    size_t length = min_u64(strlen(name) - (is_array ? 2 : 0), MAX_TYPE_NAME_BYTES);
    out->size = 0;
    buffer_printf(out, "%s%.*s", is_reserved(name, length) ? "native " : "", (int)length, name);
    if (size != 0 && (is_untyped || is_array)) {
        buffer_printf(out, "%s(%" PRIu64 ")", is_array ? "[]" : "", size);
    }
    if (site_of(type)[0] != '\0') {
        buffer_printf(out, HPROF_SITE_MARK "%.1000s", site_of(type));
    }
    return hprof_new_string(classes->writer, size != 0 ? "%s" : "[L%s;", buffer_text(out));
}

static void declare_type(struct hprof_classes *classes, uint32_t number)
{
    struct hprof_writer *writer = classes->writer;
    const struct heap_type *type = &writer->catalog->types.items[number];
    uint64_t id = hprof_new_ids(writer, (uint64_t)__builtin_popcountll(type->small_sizes) + 1);
    classes->failed = classes->failed || !ARRAY_PUSH(&writer->type_classes, id);
    uint64_t fields[SMALL_WORDS];
    name_fields(classes, number, fields);
    uint64_t super = 0;
    for (size_t words = 1; words <= SMALL_WORDS; words++) {
        uint64_t size = words * HEAP_WORD_BYTES;
        if ((type->small_sizes & heap_size_bit(size)) != 0) {
            if (super == 0 || writer->catalog->has_contents) {
                super = base_class(classes, fields, words);
            }
            add_class(classes, id, name_class(classes, type, size), super, size);
            add_words(classes, fields, 2, words);
            hprof_annex_class(writer, id, number, size);
            id += HPROF_ID_BYTES;
        }
    }
    if (type->has_large) {
        add_class(classes, id, name_class(classes, type, 0), fixed_class_id(CLASS_OBJECT), 0);
        hprof_annex_class(writer, id, number, 0);
    }
}

uint64_t hprof_class_of(const struct hprof_writer *writer, uint32_t type, uint64_t size)
{
    const struct heap_type *known = &writer->catalog->types.items[type];
    uint64_t before = known->small_sizes;
    if (size <= HEAP_SMALL_BYTES ? (before & heap_size_bit(size)) == 0 : !known->has_large) {
        return 0;
    }
    before &= size <= HEAP_SMALL_BYTES ? heap_size_bit(size) - 1 : UINT64_MAX;
    return writer->type_classes.items[type] +
           (uint64_t)__builtin_popcountll(before) * HPROF_ID_BYTES;
}

static uint64_t name_static(struct hprof_classes *classes, const struct heap_root *root,
                            uint64_t offset)
{
    struct hprof_writer *writer = classes->writer;
    const struct hprof_names *names = writer->names;
    classes->name.size = 0;
    if (names != NULL && names->global(names->context, root->start + offset, &classes->name)) {
        return hprof_new_string(writer, "%s", buffer_text(&classes->name));
    }
    return offset == 0 ? hprof_new_string(writer, "%s", root->name)
                       : hprof_new_string(writer, "%.8000s+0x%" PRIx64, root->name, offset);
}

static void declare_root(struct hprof_classes *classes, const struct heap_root *root)
{
    struct hprof_writer *writer = classes->writer;
    bool has_fields = root->kind == ROOT_GLOBAL && root->pointer_count <= MAX_STATIC_FIELDS;
    uint64_t holder = has_fields ? 0 : hprof_new_array_id(writer, root->pointer_count);
    classes->failed = classes->failed || !ARRAY_PUSH(&writer->root_holders, holder);
    if (heap_is_of_thread(root->kind)) {
        return;
    }
    uint64_t name = hprof_new_string(
        writer, "%s%s", root->kind == ROOT_GLOBAL ? HPROF_GLOBAL_PREFIX : HPROF_MAPPING_PREFIX,
        root->name);
    add_class(classes, hprof_new_id(writer), name, fixed_class_id(CLASS_OBJECT),
              HPROF_INSTANCE_HEADER_BYTES);
    if (!has_fields) {
        add_static(classes, hprof_new_string(writer, "%s", root->name), holder);
        return;
    }
    for (size_t i = 0; i < root->pointer_count; i++) {
        const struct heap_pointer *pointer =
            &writer->catalog->pointers.items[root->first_pointer + i];
        add_static(classes, name_static(classes, root, pointer->offset), pointer->target);
    }
}

static void free_classes(struct hprof_classes *classes)
{
    ARRAY_FREE(&classes->list);
    ARRAY_FREE(&classes->fields);
    buffer_free(&classes->name);
    memory_free(classes);
}

struct hprof_classes *hprof_declare_classes(struct hprof_writer *writer)
{
    struct hprof_classes *classes = memory_alloc(sizeof *classes);
    if (classes == NULL) {
        return NULL;
    }
    const struct heap_catalog *catalog = writer->catalog;
    classes->writer = writer;
    classes->trace = HPROF_EMPTY_TRACE;
    for (size_t word = 0; word < SMALL_WORDS; word++) {
        classes->word_names[word] = hprof_new_string(writer, "+0x%zx", word * HEAP_WORD_BYTES);
        if (catalog->has_contents) {
            classes->content_names[word] =
                hprof_new_string(writer, "raw+0x%zx", word * HEAP_WORD_BYTES);
        }
    }
    writer->next_id = fixed_class_id(FIXED_CLASSES);
    for (unsigned which = 0; which < FIXED_CLASSES; which++) {
        declare_fixed(classes, which);
    }
    for (size_t i = 0; i < catalog->types.count; i++) {
        classes->trace = hprof_trace_of(catalog, (uint32_t)i);
        declare_type(classes, (uint32_t)i);
    }
    classes->trace = HPROF_EMPTY_TRACE;
    for (size_t i = 0; i < catalog->roots.count; i++) {
        declare_root(classes, &catalog->roots.items[i]);
    }
    if (classes->failed || classes->name.failed) {
        free_classes(classes);
        return NULL;
    }
    for (size_t i = 0; i < classes->list.count; i++) {
        hprof_record(&writer->stream, HPROF_LOAD_CLASS, 24);
        hprof_put(&writer->stream, i + 1, 4);
        hprof_put_id(&writer->stream, classes->list.items[i].id);
        hprof_put(&writer->stream, classes->list.items[i].trace, 4);
        hprof_put_id(&writer->stream, classes->list.items[i].name);
    }
    return classes;
}

static void dump_class(struct hprof_stream *stream, const struct declared_class *class,
                       const struct field *field)
{
    hprof_subrecord(stream, HPROF_CLASS_DUMP, 70 + class->statics * 17 + class->fields * 9);
    hprof_put_id(stream, class->id);
    hprof_put(stream, HPROF_EMPTY_TRACE, 4);
    hprof_put_id(stream, class->super);
    hprof_put_zeros(stream, 40); /* loader, signers, protection domain, two reserved */
    hprof_put(stream, class->size, 4);
    hprof_put(stream, 0, 2); /* constant pool */
    hprof_put(stream, class->statics, 2);
    for (size_t i = 0; i < class->statics; i++, field++) {
        hprof_put_id(stream, field->name);
        hprof_put(stream, field->type, 1);
        hprof_put_id(stream, field->value);
    }
    hprof_put(stream, class->fields, 2);
    for (size_t i = 0; i < class->fields; i++, field++) {
        hprof_put_id(stream, field->name);
        hprof_put(stream, field->type, 1);
    }
}

void hprof_dump_classes(struct hprof_writer *writer, struct hprof_classes *classes)
{
    for (size_t i = 0; i < classes->list.count; i++) {
        const struct declared_class *class = &classes->list.items[i];
        dump_class(&writer->stream, class, classes->fields.items + class->first_field);
    }
    for (size_t i = 0; i < classes->list.count; i++) {
        hprof_subrecord(&writer->stream, HPROF_ROOT_STICKY_CLASS, HPROF_ID_BYTES);
        hprof_put_id(&writer->stream, classes->list.items[i].id);
    }
    free_classes(classes);
}
