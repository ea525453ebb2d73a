/* Numbers as users write them in options. */
#pragma once

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <strings.h>

/* With `has_unit`, K, M or G may follow, for powers of 1,024. */
static inline bool number_parse(const char *text, bool has_unit, uint64_t *number) {
    static const char *const units[] = {"",   "K",  "M", "G",   "B",   "KB",
                                        "MB", "GB", "",  "KiB", "MiB", "GiB"};
    char *unit;
    errno = 0;
    uint64_t value = strtoull(text, &unit, 10);
    for (int i = 0; isdigit((unsigned char)*text) && !errno && i < (has_unit ? 12 : 1); i++)
        if (strcasecmp(unit, units[i]) == 0)
            return !__builtin_mul_overflow(value, (uint64_t)1 << 10 * (i % 4), number);
    return false;
}
