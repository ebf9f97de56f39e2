#include "common/units.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "common/text.h"

struct unit {
    const char *name;
    uint64_t factor;
};

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static bool parse_scaled(const char *text, const struct unit *units, size_t count, uint64_t *value)
{
    text += strspn(text, " \t");
    if (!is_digit(*text)) {
        return false;
    }
    char *rest = NULL;
    uint64_t whole = strtoull(text, &rest, 10);
    uint64_t numerator = 0;
    uint64_t denominator = 1;
    if (*rest == '.') {
        for (rest++; is_digit(*rest) && denominator < 1000000; rest++) {
            numerator = numerator * 10 + (uint64_t)(*rest - '0');
            denominator *= 10;
        }
    }
    char suffix[16];
    if (snprintf(suffix, sizeof suffix, "%s", rest) >= (int)sizeof suffix) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (text_same_name(text_trim(suffix), units[i].name)) {
            uint64_t factor = units[i].factor;
            *value = whole * factor + numerator * factor / denominator;
            return whole < INT64_MAX / factor;
        }
    }
    return false;
}

bool units_parse_bytes(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},      {"b", 1},         {"k", KIB},        {"kb", KIB},        {"kib", KIB},
        {"m", MIB},   {"mb", MIB},      {"mib", MIB},      {"g", GIB},         {"gb", GIB},
        {"gib", GIB}, {"t", KIB * GIB}, {"tb", KIB * GIB}, {"tib", KIB * GIB},
    };
    return parse_scaled(text, units, COUNT_OF(units), bytes);
}

bool units_parse_time(const char *text, uint64_t *ms)
{
    static const struct unit units[] = {
        {"", 1000},   {"ms", 1},      {"s", 1000},    {"sec", 1000},
        {"m", 60000}, {"min", 60000}, {"h", 3600000}, {"d", 86400000},
    };
    return parse_scaled(text, units, COUNT_OF(units), ms);
}

bool units_parse_count(const char *text, uint64_t *count)
{
    text += strspn(text, " \t");
    char *rest = NULL;
    errno = 0;
    *count = strtoull(text, &rest, strpbrk(text, "xX") != NULL ? 16 : 10);
    return is_digit(*text) && errno == 0 && *count <= INT64_MAX &&
           rest[strspn(rest, " \t")] == '\0';
}

struct label units_bytes(uint64_t bytes)
{
    static const char *const names[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct label label;
    if (bytes < KIB) {
        snprintf(label.text, sizeof label.text, "%" PRIu64 " B", bytes);
        return label;
    }
    double value = (double)bytes / 1024;
    size_t unit = 0;
    while (value >= 1023.95) {
        value /= 1024;
        unit++;
    }
    snprintf(label.text, sizeof label.text, "%.1f %s", value, names[unit]);
    return label;
}

struct label units_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct label label = {{0}};
    char *out = label.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0) {
            *out++ = ',';
        }
        *out++ = digits[i];
    }
    return label;
}

struct label units_time(double ms)
{
    static const struct unit units[] = {
        {"d", 86400000}, {"h", 3600000}, {"min", 60000}, {"s", 1000}, {"ms", 1}};
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && ms < (double)units[unit].factor - 0.5) {
        unit++;
    }
    struct label label;
    /* Outside these bounds, three digits would need an exponent. */
    double value = ms / (double)units[unit].factor;
    snprintf(label.text, sizeof label.text, value >= 0.001 && value < 999.5 ? "%.3g %s" : "%.0f %s",
             value, units[unit].name);
    return label;
}
