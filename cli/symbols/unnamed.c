#include "cli/symbols/unnamed.h"

#include <string.h>

#include "common/text.h"
#include "common/units.h"

bool unnamed_parse(const char *name, size_t *module_length, uint64_t *offset)
{
    const char *plus = strrchr(name, '+');
    if (plus == NULL || !text_starts_with(plus, "+0x")) {
        return false;
    }
    *module_length = (size_t)(plus - name);
    return units_parse_count(plus + 1, offset);
}

bool unnamed_distance(const char *first, const char *second, uint64_t *distance)
{
    size_t lengths[2];
    uint64_t offsets[2];
    if (!unnamed_parse(first, &lengths[0], &offsets[0]) ||
        !unnamed_parse(second, &lengths[1], &offsets[1]) || lengths[0] != lengths[1] ||
        memcmp(first, second, lengths[0]) != 0 || offsets[0] > offsets[1]) {
        return false;
    }
    *distance = offsets[1] - offsets[0];
    return true;
}
