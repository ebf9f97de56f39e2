/* A container points to a base class of its nodes, or to raw bytes, and only its template arguments
 * tell the elements. The layouts follow libstdc++'s bits/stl_tree.h, stl_list.h, forward_list.h and
 * hashtable_policy.h; libc++'s __tree, list, forward_list and __hash_table; and Rust's raw_vec,
 * btree/node.rs and hashbrown's raw table. Where a container has its first pointer is read from the
 * debug information, since an allocator with state moves it. */
#include "cli/types/containers.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/types/members.h"
#include "common/text.h"

enum {
    WORD = HEAP_WORD_BYTES,
    NONE = UINT8_MAX,
    /* No smart pointer or iterator has more. */
    MAX_WORDS = 8,
    LIBCXX_STRING_DATA = 16
};

/* Offsets in a node. */
struct node_layout {
    const char *name;
    const char *shape;
    uint8_t links[2];
    uint8_t back;
    uint8_t value;
};

static const struct node_layout gnu_list = {"list node", "linked list", {0, NONE}, 8, 16};
static const struct node_layout gnu_tree = {"tree node", "tree", {16, 24}, 8, 32};
static const struct node_layout gnu_hash = {"hash node", "hash table", {0, NONE}, NONE, 8};
static const struct node_layout llvm_list = {"list node", "linked list", {8, NONE}, 0, 16};
static const struct node_layout llvm_tree = {"tree node", "tree", {0, 8}, 16, 32};
static const struct node_layout llvm_hash = {"hash node", "hash table", {0, NONE}, NONE, 16};
static const struct node_layout forward_list = {"list node", "linked list", {0, NONE}, NONE, 8};

enum pointee {
    TO_NODES,
    TO_VECTOR,
    TO_ELEMENTS,
    TO_SLOTS_BELOW,
    TO_BUCKETS,
    TO_CHUNKS,
};

struct rule {
    const char *family;
    const char *member; /* at any depth */
    enum pointee pointee;
    uint8_t argument; /* which template argument is the element */
    uint8_t offset;   /* of the pointer in the member */
    const struct node_layout *nodes;
};

static const struct rule rules[] = {
    {"std::vector", "_M_start", TO_VECTOR, 0, 0, NULL},
    {"std::vector", "__begin_", TO_VECTOR, 0, 0, NULL},
    {"std::deque", "_M_map", TO_CHUNKS, 0, 0, NULL},
    {"std::deque", "__first_", TO_CHUNKS, 0, 0, NULL},
    {"std::list", "_M_node", TO_NODES, 0, 0, &gnu_list},
    {"std::list", "__end_", TO_NODES, 0, 8, &llvm_list},
    {"std::forward_list", "_M_head", TO_NODES, 0, 0, &forward_list},
    {"std::forward_list", "__before_begin_", TO_NODES, 0, 0, &forward_list},
    {"std::_Rb_tree", "_M_header", TO_NODES, 1, 8, &gnu_tree},
    {"std::__tree", "__pair1_", TO_NODES, 0, 0, &llvm_tree},
    {"std::__tree", "__end_node_", TO_NODES, 0, 0, &llvm_tree},
    {"std::_Hashtable", "_M_buckets", TO_BUCKETS, 1, 0, NULL},
    {"std::_Hashtable", "_M_before_begin", TO_NODES, 1, 0, &gnu_hash},
    {"std::__hash_table", "__bucket_list_", TO_BUCKETS, 0, 0, NULL},
    {"std::__hash_table", "__p1_", TO_NODES, 0, 0, &llvm_hash},
    {"std::__hash_table", "__first_node_", TO_NODES, 0, 0, &llvm_hash},
    {"alloc::vec::Vec", "pointer", TO_ELEMENTS, 0, 0, NULL},
    {"alloc::collections::vec_deque::VecDeque", "pointer", TO_ELEMENTS, 0, 0, NULL},
    {"hashbrown::raw::RawTable", "ctrl", TO_SLOTS_BELOW, 0, 0, NULL},
    {"hashbrown::raw::inner::RawTable", "ctrl", TO_SLOTS_BELOW, 0, 0, NULL},
};

static const char *const owning[] = {"std::unique_ptr", "std::shared_ptr",   "alloc::sync::Arc",
                                     "alloc::rc::Rc",   "alloc::boxed::Box", NULL};
static const char *const borrowing[] = {
    "std::weak_ptr",     "std::basic_string_view", "std::span", "std::reference_wrapper",
    "alloc::sync::Weak", "alloc::rc::Weak",        NULL};
/* These are bytes that hold their first template argument. */
static const char *const storages[] = {"__gnu_cxx::__aligned_membuf", "__gnu_cxx::__aligned_buffer",
                                       NULL};
static const char *const counted[] = {"alloc::sync::ArcInner", "alloc::rc::RcBox",
                                      "alloc::rc::RcInner", NULL};

static bool is_among(const char *family, const char *const *families)
{
    while (*families != NULL && strcmp(family, *families) != 0) {
        families++;
    }
    return *families != NULL;
}

static void add(struct debug_info *info, struct type *to, struct member member)
{
    if (member.type != NULL && !ARRAY_PUSH(&to->members, member)) {
        debug_info_types(info)->failed = true;
    }
}

static void add_pointer(struct debug_info *info, struct type *to, uint64_t offset,
                        struct type *target, enum hold hold)
{
    add(info, to,
        (struct member){.offset = offset,
                        .type = type_pointer_to(debug_info_types(info), target, hold)});
}

static struct type *make_node(struct debug_info *info, const struct node_layout *layout,
                              struct type *value)
{
    char key[48];
    snprintf(key, sizeof key, "#%p %" PRIu32, (const void *)layout, value->number);
    struct buffer name = {0};
    buffer_printf(&name, "%s<%s>", layout->name, value->name);
    /* libc++ packs a value that needs no more alignment behind the node's colour. */
    uint64_t value_start = layout == &llvm_tree ? layout->value - WORD + 1 : layout->value;
    struct type *node =
        type_intern(debug_info_types(info), key,
                    &(struct type){.kind = TYPE_STRUCT,
                                   .language = value->language,
                                   .name = (char *)buffer_text(&name),
                                   .size = align_up(value_start + value->size, WORD),
                                   .is_loaded = true,
                                   .shape = layout->shape});
    buffer_free(&name);
    if (node == NULL || node->members.count > 0) {
        return node;
    }
    for (size_t i = 0; i < COUNT_OF(layout->links) && layout->links[i] != NONE; i++) {
        add_pointer(info, node, layout->links[i], node, HOLD_OWNS);
    }
    if (layout->back != NONE) {
        add_pointer(info, node, layout->back, NULL, HOLD_BORROWS);
    }
    add(info, node, (struct member){layout->value, MEMBER_ELEMENTS, value, false});
    ARRAY_SORT(&node->members, array_compare_keys);
    return node;
}

/* An element of one of a container's own arrays, which is no element of the container. */
static struct type *make_cell(struct debug_info *info, const char *name, struct type *target,
                              enum hold hold)
{
    char key[48];
    snprintf(key, sizeof key, "#%s %" PRIu32, name, target != NULL ? target->number : 0);
    struct type *cell = type_intern(debug_info_types(info), key,
                                    &(struct type){.kind = TYPE_STRUCT,
                                                   .name = (char *)name,
                                                   .size = WORD,
                                                   .is_loaded = true,
                                                   .shape = ""});
    if (cell != NULL && cell->members.count == 0) {
        add_pointer(info, cell, 0, target, hold);
    }
    return cell;
}

static void apply(struct debug_info *info, struct type *to, const struct rule *rule,
                  uint64_t offset, struct type *element)
{
    struct type_set *set = debug_info_types(info);
    struct type *elements = type_array_of(set, element, 0);
    switch (rule->pointee) {
    case TO_NODES:
        add_pointer(info, to, offset, make_node(info, rule->nodes, element), HOLD_OWNS);
        break;
    case TO_VECTOR:
        /* The ends of a std::vector<bool> are no plain pointers. */
        add_pointer(info, to, offset, elements,
                    strcmp(element->name, "bool") != 0 ? HOLD_VECTOR : HOLD_OWNS);
        break;
    case TO_ELEMENTS:
        add_pointer(info, to, offset, elements, HOLD_OWNS);
        break;
    case TO_SLOTS_BELOW:
        add_pointer(info, to, offset, elements, HOLD_FROM_END);
        break;
    case TO_BUCKETS:
        elements = type_array_of(set, make_cell(info, "hash bucket", NULL, HOLD_BORROWS), 0);
        add_pointer(info, to, offset, elements, HOLD_OWNS);
        break;
    case TO_CHUNKS:
        elements = type_array_of(set, make_cell(info, "deque chunk", elements, HOLD_OWNS), 0);
        add_pointer(info, to, offset, elements, HOLD_OWNS);
        break;
    }
}

/* Gives `type` the members of `fresh`, if that has any. */
static void replace_members(struct type *type, struct type *fresh)
{
    if (fresh->members.count == 0) {
        return;
    }
    ARRAY_FREE(&type->members);
    memcpy(&type->members, &fresh->members, sizeof type->members);
    ARRAY_SORT(&type->members, array_compare_keys);
    type->kind = TYPE_STRUCT;
    memory_free((void *)type->pointers);
    type->pointers = NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): a type is loaded once */
static void apply_rules(struct debug_info *info, struct type *type, struct type *fresh)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        struct type *element = type->arguments[rule->argument];
        uint64_t offset = 0;
        /* libc++ wraps the pair of a map. */
        if (element != NULL && text_ends_with(element->family, "_value_type") &&
            type_is_of_library(element)) {
            containers_load(info, element);
            element = element->members.count == 1 ? element->members.items[0].type : element;
        }
        if (element != NULL && element->size > 0 && strcmp(rule->family, type->family) == 0 &&
            members_find(info, type, rule->member, &offset)) {
            apply(info, fresh, rule, offset + rule->offset, element);
        }
    }
}

/* The deleter of a std::unique_ptr may have pointers of its own. */
static bool is_of_deleter(const struct type *type, const struct type *pointer)
{
    const struct type *held = type->arguments[0];
    if (type->size == WORD || strcmp(type->family, "std::unique_ptr") != 0) {
        return false;
    }
    return pointer->target != (held != NULL && held->kind == TYPE_ARRAY ? held->target : held);
}

/* NOLINTNEXTLINE(misc-no-recursion): a type is loaded once */
static void set_holds(struct debug_info *info, struct type *type, enum hold hold,
                      struct type *fresh)
{
    /* Rust's slices and str are a pointer to the first element, and a length. */
    uint64_t data = 0;
    bool is_slice = members_find(info, type, "data_ptr", &data);
    for (uint64_t offset = 0; offset < min_u64(type->size, MAX_WORDS * WORD); offset += WORD) {
        const struct type *pointer = members_pointer(info, type, offset);
        if (pointer != NULL && !is_of_deleter(type, pointer)) {
            struct type *target = pointer->target;
            if (is_slice && hold == HOLD_OWNS && offset == data) {
                target = type_array_of(debug_info_types(info), target, 0);
            }
            add_pointer(info, fresh, offset, target, hold);
        }
    }
}

static void rewrite_string(struct debug_info *info, struct type *type, struct type *fresh)
{
    struct type_set *set = debug_info_types(info);
    struct type *letter = type->arguments[0];
    if (letter == NULL && strcmp(type->name, "std::string") == 0) {
        letter = type_intern(set, "=1 char",
                             &(struct type){.name = "char", .size = 1, .is_loaded = true});
    }
    uint64_t offset = type->size == LIBCXX_STRING_BYTES ? LIBCXX_STRING_DATA : 0;
    members_find(info, type, "_M_p", &offset);
    members_find(info, type, "__data_", &offset);
    /* libc++ has that name twice, and the other one is no pointer. */
    offset = offset % WORD == 0 ? offset : LIBCXX_STRING_DATA;
    add_pointer(info, fresh, offset, type_array_of(set, letter, 0), HOLD_OWNS);
}

/* Rust's B-tree points to every node as to a leaf. Only the pointer to a parent names the others.
 */
/* NOLINTNEXTLINE(misc-no-recursion): a type is loaded once */
static void rewrite_btree_leaf(struct debug_info *info, struct type *type)
{
    type->shape = "";
    for (size_t i = 0; i < type->members.count; i++) {
        struct member *member = &type->members.items[i];
        const char *name = member->name != NULL ? member->name : "";
        member->is_hidden = strcmp(name, "keys") != 0 && strcmp(name, "vals") != 0;
        struct type *held = member->is_hidden ? NULL : type->arguments[name[0] == 'k' ? 0 : 1];
        held = type_array_of(debug_info_types(info), held, member->type->count);
        member->type = held != NULL && held->size == member->type->size ? held : member->type;
        const struct type *parent =
            strcmp(name, "parent") == 0 ? members_pointer(info, member->type, 0) : NULL;
        if (parent != NULL && parent->target != NULL) {
            type->larger = parent->target;
            type->larger->shape = "";
            struct type *back = type_pointer_to(debug_info_types(info), NULL, HOLD_BORROWS);
            member->type = back != NULL ? back : member->type;
        }
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): a type is loaded once */
static void rewrite(struct debug_info *info, struct type *type)
{
    const char *family = type->family;
    struct type fresh = {0};
    for (size_t i = 0; i < type->members.count; i++) {
        type->members.items[i].is_hidden = strcmp(family, "std::pair") != 0;
    }
    if (strcmp(family, "std::basic_string") == 0) {
        rewrite_string(info, type, &fresh);
    } else if (is_among(family, owning)) {
        set_holds(info, type, HOLD_OWNS, &fresh);
    } else if (is_among(family, borrowing) || strstr(family, "iterator") != NULL ||
               type->name[0] == '&') {
        set_holds(info, type, HOLD_BORROWS, &fresh);
    } else if (is_among(family, storages)) {
        add(info, &fresh, (struct member){.type = type->arguments[0]});
    } else if (is_among(family, counted)) {
        type->contents = type->arguments[0];
    } else if (text_ends_with(family, "::btree::node::LeafNode")) {
        rewrite_btree_leaf(info, type);
    } else {
        apply_rules(info, type, &fresh);
    }
    replace_members(type, &fresh);
}

static bool leads_back(const char *name)
{
    char lower[32] = "";
    for (size_t i = 0; name != NULL && name[i] != '\0' && i + 1 < sizeof lower; i++) {
        lower[i] = (char)tolower((unsigned char)name[i]);
    }
    return strstr(lower, "prev") != NULL || strstr(lower, "parent") != NULL;
}

static void read_links(struct debug_info *info, struct type *type)
{
    size_t links = 0;
    for (size_t i = 0; i < type->members.count; i++) {
        struct member *member = &type->members.items[i];
        if (member->type->kind != TYPE_POINTER) {
            continue;
        }
        struct type *target = member->type->target;
        bool is_indirect = target != NULL && target->kind == TYPE_POINTER;
        links += target == type || (is_indirect && target->target == type);
        struct type *back = member->type->hold == HOLD_PLAIN && leads_back(member->name)
                                ? type_pointer_to(debug_info_types(info), target, HOLD_BACK)
                                : NULL;
        member->type = back != NULL ? back : member->type;
    }
    type->is_linked = links > 0;
    type->is_only_links = links > 0 && links * WORD == type->size;
}

/* Before C99, a flexible array was written with one element. */
static void open_last_member(struct debug_info *info, struct type *type)
{
    struct member *last =
        type->members.count > 0 ? &type->members.items[type->members.count - 1] : NULL;
    if (last == NULL || type->kind != TYPE_STRUCT || type->language == LANGUAGE_RUST ||
        last->type->kind != TYPE_ARRAY || last->type->count > 1) {
        return;
    }
    struct type *open = type_array_of(debug_info_types(info), last->type->target, 0);
    last->type = open != NULL ? open : last->type;
    type->is_open = true;
}

/* Rust calls the fields of a tuple "__0" and "__1". */
static void name_tuple_fields(struct type *type)
{
    /* A set is a map whose values have no size. */
    if (type->name[0] == '(' && type->members.count == 2 && text_ends_with(type->name, ", ())")) {
        struct member *members = type->members.items;
        members[0] = members[members[0].type->size > 0 ? 0 : 1];
        type->members.count = 1;
        type->contents = members[0].type;
    }
    for (size_t i = 0; type->language == LANGUAGE_RUST && i < type->members.count; i++) {
        struct member *member = &type->members.items[i];
        if (member->name != NULL && text_starts_with(member->name, "__") &&
            isdigit((unsigned char)member->name[2])) {
            member->name += 2;
            member->is_hidden = type->members.count == 1;
        }
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): a type is loaded once */
void containers_load(struct debug_info *info, struct type *type)
{
    struct type_set *set = debug_info_types(info);
    if (type->is_loaded || set->loading == TYPE_MAX_NESTING) {
        return;
    }
    type->is_loaded = true;
    set->loading++;
    debug_info_load(info, type);
    if (type_is_of_library(type)) {
        rewrite(info, type);
    } else {
        name_tuple_fields(type);
        read_links(info, type);
        open_last_member(info, type);
    }
    set->loading--;
}

struct type *containers_find_class(struct debug_info *info, const char *name, uint32_t *shift)
{
    static const struct {
        const char *prefix;
        uint32_t shift;
    } shared[] = {{"std::_Sp_counted_ptr_inplace<", 2 * WORD},
                  {"std::__1::__shared_ptr_emplace<", 3 * WORD}};
    *shift = 0;
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        if (!text_starts_with(name, shared[i].prefix)) {
            continue;
        }
        const char *first = name + strlen(shared[i].prefix);
        size_t length = 0;
        for (int depth = 0; first[length] != '\0' && (depth > 0 || first[length] != ',');
             length++) {
            depth += (first[length] == '<') - (first[length] == '>');
        }
        char *inner = text_copy_bytes(first, length);
        struct type *type = inner != NULL ? debug_info_find_class(info, inner) : NULL;
        memory_free(inner);
        *shift = shared[i].shift;
        return type;
    }
    return debug_info_find_class(info, name);
}
