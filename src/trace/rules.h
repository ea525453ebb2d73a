/* Suppressions and chosen free sites, as users write them. Built into the tracer and the reader. */
#pragma once

#include "trace/format.h"

enum { RULES_ERROR_SIZE = 256, MAX_RULES_BYTES = 1 << 20, MAX_PATTERN_BYTES = 4096 };

/* Begin with it zeroed. */
struct rules {
    size_t count;
    struct rule **items;
};

/* Each of these replaces `rules`, or leaves it alone and says why in `error`. */
bool rules_parse_suppressions(struct rules *rules, const char *text, size_t size, char *error);
/* An empty path gives no rules. */
bool rules_read_suppressions(struct rules *rules, const char *path, char *error);
bool rules_parse_sites(struct rules *rules, const char *list, char *error);
void rules_free(struct rules *rules);

/* As in LeakSanitizer: a pattern matches anywhere, * stands for any text, and ^ and $ tie it to
 * the start and the end. NULL matches nothing. */
bool pattern_matches(const char *pattern, const char *text);
/* Whether a free site's pattern is a number, as 0x1f, or a range of them, as 0x1f-0x2e. */
bool pattern_is_range(const char *pattern, uint64_t *first, uint64_t *last);
