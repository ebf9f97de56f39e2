#include "agent/snapshot/origins.h"

#include <string.h>

#include "agent/track/code_table.h"
#include "agent/track/runtime_names.h"
#include "agent/track/sampler.h"

static uint32_t site_of(uint64_t address)
{
    const struct sample *sample = live_set_find_frozen(address);
    return sample != NULL ? sample->site : 0;
}

static uint64_t present_address(const struct image *image, uint64_t frame)
{
    const struct image_module *present = image_find_module(image, frame & CODE_ADDRESS_BITS);
    struct heap_module then;
    for (size_t i = 0; present != NULL && code_table_get(i, &then); i++) {
        if (range_holds((struct range){then.start, then.end}, frame) &&
            (then.bias & CODE_ADDRESS_BITS) == present->bias &&
            strcmp(then.build_id, present->build_id) == 0) {
            return frame & CODE_ADDRESS_BITS;
        }
    }
    return present != NULL ? frame | (uint64_t)(CODE_ALIASES - 1) << CODE_ALIAS_SHIFT : frame;
}

static bool add_frames(const struct image *image, uint32_t site, struct heap_type *type)
{
    const struct site *stack = stack_table_site(sampler_state()->stacks, site);
    bool ok = true;
    for (size_t i = 0; ok && stack != NULL && i < stack->depth; i++) {
        struct heap_frame frame = {stack->frames[i], (char *)runtime_names_get(stack->frames[i])};
        frame.pc = frame.name == NULL ? present_address(image, frame.pc) : frame.pc;
        ok = ARRAY_PUSH(&type->frames, frame);
    }
    return ok;
}

const struct origins *origins_get(void)
{
    static struct origins origins = {.site_of = site_of, .add_frames = add_frames};
    if (sampler_state() == NULL) {
        return NULL;
    }
    origins.interval_bytes = sampler_state()->options.interval;
    return &origins;
}
