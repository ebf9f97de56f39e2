/* How a type lies over a block or a variable. */
#pragma once

#include "cli/types/members.h"

enum {
    /* An allocator's wrapper or a string puts no more than this before what it points to. */
    HEADER_BYTES = 32,
    /* A smaller block is not taken for a pool of objects. */
    POOL_BYTES = 1024
};

struct form {
    struct type *type; /* NULL if nothing is known */
    uint32_t shift;    /* where the type starts */
    bool is_array;
    bool is_named;     /* the type is that of the whole block, and not only of a part */
    bool is_pooled;    /* pointers of this type also lead further into the block */
    bool is_unordered; /* of an array: an index means nothing */

    /* These matter only while the types are worked out. */
    bool is_doubtful; /* it may be an array, which its pointers must show */
    bool is_sure;     /* a vtable or a container says so */
    bool is_disputed; /* another type fits as well */
};

/* Whether the form says what is at `offset`. */
static inline bool form_covers(const struct form *form, uint64_t offset)
{
    return form->type != NULL && offset >= form->shift &&
           (offset - form->shift < form->type->size || form->is_array ||
            (form->type->is_open && !form->is_pooled));
}

/* For an offset that the form covers: the same within the type. */
static inline uint64_t form_offset(const struct form *form, uint64_t offset)
{
    return form->is_array ? (offset - form->shift) % form->type->size : offset - form->shift;
}

/* As members_pointer(). */
static inline struct type *form_pointer(struct debug_info *info, const struct form *form,
                                        uint64_t offset)
{
    return form_covers(form, offset) ? members_pointer(info, form->type, form_offset(form, offset))
                                     : NULL;
}
