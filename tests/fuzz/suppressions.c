/* Any bytes are refused with a reason, or give patterns that match just what POSIX's regular
 * expression for them does. The last line is the text to match. */
#include "trace/rules.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_COMPARED = 24 };

static void compare_with_regex(const char *pattern, const char *text) {
    char expression[2 * LONGEST_COMPARED + 1], *end = expression;
    size_t length = strlen(pattern);
    for (size_t i = 0; i < length; i++) {
        bool is_anchor = (pattern[i] == '^' && i == 0) || (pattern[i] == '$' && i == length - 1);
        if (pattern[i] == '*')
            *end++ = '.';
        else if (!is_anchor && strchr("^$.[()|+?{\\", pattern[i]))
            *end++ = '\\';
        *end++ = pattern[i];
    }
    *end = '\0';
    regex_t regex;
    if (regcomp(&regex, expression, REG_EXTENDED | REG_NOSUB) != 0 ||
        (regexec(&regex, text, 0, NULL, 0) == 0) != pattern_matches(pattern, text))
        abort();
    regfree(&regex);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const uint8_t *last = memrchr(bytes, '\n', size);
    char *text = last ? strndup((const char *)last + 1, size - (size_t)(last + 1 - bytes)) : NULL;
    struct rules rules = {0};
    char error[RULES_ERROR_SIZE] = "";
    if (!rules_parse_suppressions(&rules, (const char *)bytes, last ? (size_t)(last - bytes) : size,
                                  error) &&
        !*error)
        abort();
    for (size_t i = 0; text && i < rules.count && i < 2; i++)
        if (strlen(rules.items[i]->pattern) <= LONGEST_COMPARED)
            compare_with_regex(rules.items[i]->pattern, text);
    rules_free(&rules);
    free(text);
    return 0;
}
