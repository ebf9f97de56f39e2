#include "common/runtimes/jvm/java_heap.h"

#include "common/heap/image.h"
#include "common/runtimes/jvm/hotspot.h"
#include "common/text.h"

static struct range find_in(const struct image_module *module)
{
    struct dl_phdr_info info = {.dlpi_addr = module->bias,
                                .dlpi_phdr = module->headers,
                                .dlpi_phnum = (ElfW(Half))module->header_count};
    struct dynamic tables = dynamic_read(&info);
    struct checked memory = {0};
    struct hotspot vm;
    hotspot_find(&vm, &tables, &memory);
    if (!hotspot_has(&vm, OBJECT_HEAP) || !hotspot_has(&vm, OBJECT_HEAP_REGION) ||
        !hotspot_has(&vm, REGION_START) || !hotspot_has(&vm, REGION_WORDS)) {
        return (struct range){0};
    }
    uint64_t region = checked_word(&memory, vm.facts[OBJECT_HEAP]) + vm.facts[OBJECT_HEAP_REGION];
    uint64_t start = checked_word(&memory, region + vm.facts[REGION_START]);
    uint64_t words = checked_word(&memory, region + vm.facts[REGION_WORDS]);
    return (struct range){start, start + words * HEAP_WORD_BYTES};
}

struct range java_heap_find(const struct image *image)
{
    for (size_t i = 0; i < image->modules.count; i++) {
        if (text_starts_with(text_base_name(image->modules.items[i].path), "libjvm.so")) {
            return find_in(&image->modules.items[i]);
        }
    }
    return (struct range){0};
}
