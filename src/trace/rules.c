#include "trace/rules.h"

#include "trace/describe.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct piece {
    const char *start, *end;
};

static size_t length_of(struct piece piece) {
    return (size_t)(piece.end - piece.start);
}

static struct piece trimmed(const char *start, const char *end) {
    while (start < end && (*start == ' ' || *start == '\t'))
        start++;
    while (start < end && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    return (struct piece){start, end};
}

__attribute__((format(printf, 2, 3))) static bool refuse(char *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error, RULES_ERROR_SIZE, format, arguments);
    va_end(arguments);
    return false;
}

static bool add(struct rules *rules, uint32_t kind, struct piece pattern, char *error) {
    if (length_of(pattern) > MAX_PATTERN_BYTES)
        return refuse(error, "a pattern has more than %d bytes", MAX_PATTERN_BYTES);
    if (!(rules->count & (rules->count - 1))) {
        struct rule **items = reallocarray(rules->items, 2 * rules->count + 1, sizeof(void *));
        if (!items)
            return refuse(error, "%s", strerror(ENOMEM));
        rules->items = items;
    }
    struct rule *rule = calloc(1, sizeof *rule + length_of(pattern) + 1);
    if (!rule)
        return refuse(error, "%s", strerror(ENOMEM));
    rule->kind = kind;
    memcpy(rule->pattern, pattern.start, length_of(pattern));
    rules->items[rules->count++] = rule;
    return true;
}

void rules_free(struct rules *rules) {
    for (size_t i = 0; i < rules->count; i++)
        free(rules->items[i]);
    free(rules->items);
    *rules = (struct rules){0};
}

static bool settle(struct rules *rules, struct rules *parsed, bool succeeded) {
    rules_free(succeeded ? rules : parsed);
    if (succeeded)
        *rules = *parsed;
    return succeeded;
}

static bool parse_line(struct rules *rules, struct piece line, int number, char *error) {
    if (!length_of(line) || *line.start == '#')
        return true;
    const char *colon = memchr(line.start, ':', length_of(line));
    if (!colon)
        return refuse(error, "line %d has no colon", number);
    struct piece name = trimmed(line.start, colon), pattern = trimmed(colon + 1, line.end);
    int kind = kind_named(name.start, length_of(name));
    if (kind < 0)
        return refuse(error, "line %d: \"%.*s\" is no kind of finding", number,
                      (int)(length_of(name) < 40 ? length_of(name) : 40), name.start);
    if (!length_of(pattern))
        return refuse(error, "line %d has no pattern (* matches all)", number);
    return add(rules, (uint32_t)kind, pattern, error);
}

bool rules_parse_suppressions(struct rules *rules, const char *text, size_t size, char *error) {
    if (size > MAX_RULES_BYTES)
        return refuse(error, "it is larger than 1 MiB");
    if (memchr(text, '\0', size))
        return refuse(error, "it has NUL bytes, as UTF-16 does: save it as UTF-8");
    const char *end = text + size;
    if (size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0)
        text += 3;
    struct rules parsed = {0};
    for (int number = 1; text < end; number++) {
        const char *start = text;
        while (text < end && *text != '\n' && *text != '\r')
            text++;
        if (!parse_line(&parsed, trimmed(start, text), number, error))
            return settle(rules, &parsed, false);
        if (text < end)
            text += end - text >= 2 && text[0] == '\r' && text[1] == '\n' ? 2 : 1;
    }
    return settle(rules, &parsed, true);
}

bool rules_read_suppressions(struct rules *rules, const char *path, char *error) {
    if (!*path)
        return settle(rules, &(struct rules){0}, true);
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return refuse(error, "it is not a regular file, which each process could read");
    FILE *file = fopen(path, "re");
    char *text = file ? malloc(MAX_RULES_BYTES + 1) : NULL;
    size_t size = text ? fread(text, 1, MAX_RULES_BYTES + 1, file) : 0;
    bool succeeded = text && !ferror(file) ? rules_parse_suppressions(rules, text, size, error)
                                           : refuse(error, "%s", strerror(errno));
    free(text);
    if (file)
        fclose(file);
    return succeeded;
}

static bool read_hex(const char **text, uint64_t *number) {
    size_t digits = strncmp(*text, "0x", 2) == 0 ? strspn(*text + 2, "0123456789abcdefABCDEF") : 0;
    if (!digits || digits > 16)
        return false;
    *number = strtoull(*text, NULL, 16);
    *text += 2 + digits;
    return true;
}

bool pattern_is_range(const char *pattern, uint64_t *first, uint64_t *last) {
    if (!read_hex(&pattern, first))
        return false;
    *last = *first;
    const char *rest = pattern + 1;
    return !*pattern || (*pattern == '-' && read_hex(&rest, last) && !*rest);
}

bool rules_parse_sites(struct rules *rules, const char *list, char *error) {
    struct rules parsed = {0};
    for (const char *end; *list; list = *end ? end + 1 : end) {
        struct piece item = trimmed(list, end = strchrnul(list, ','));
        uint64_t first, last;
        if (!length_of(item))
            continue;
        if (!add(&parsed, RULE_FREE_SITE, item, error) || !parsed.count)
            return settle(rules, &parsed, false);
        const char *pattern = parsed.items[parsed.count - 1]->pattern;
        if (strncmp(pattern, "0x", 2) == 0 &&
            (!pattern_is_range(pattern, &first, &last) || first > last))
            return settle(rules, &parsed,
                          refuse(error, "\"%.40s\" is not a number or a range", pattern));
    }
    return settle(rules, &parsed, true);
}

bool pattern_matches(const char *pattern, const char *text) {
    if (!text)
        return false;
    bool anchored = *pattern == '^';
    pattern += anchored;
    const char *end = pattern + strlen(pattern), *text_end = text + strlen(text);
    bool to_the_end = end > pattern && end[-1] == '$';
    end -= to_the_end;
    for (;; anchored = false) {
        const char *star = memchr(pattern, '*', (size_t)(end - pattern));
        size_t length = (size_t)((star ? star : end) - pattern), left = (size_t)(text_end - text);
        if (length > left)
            return false;
        const char *from = !star && to_the_end ? text_end - length : text;
        const char *found = memmem(from, (size_t)(text_end - from), pattern, length);
        if (!found || (anchored && found != text))
            return false;
        if (!star)
            return true;
        text = found + length;
        pattern = star + 1;
    }
}
