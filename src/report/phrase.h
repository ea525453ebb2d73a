/* Building JSON strings with the describe_ functions. */
#pragma once

#include "report/memory.h"
#include "trace/describe.h"

#include <jansson.h>

struct phrase {
    FILE *out;
    char *text;
    size_t size;
};

static inline FILE *phrase_begin(struct phrase *phrase) {
    return phrase->out = checked(open_memstream(&phrase->text, &phrase->size));
}

/* What was written must be UTF-8, as the describe_ functions make it. */
static inline json_t *phrase_end(struct phrase *phrase) {
    fclose(phrase->out);
    json_t *string = json_string(checked(phrase->text));
    free(phrase->text);
    return string;
}

/* Users' text as it is, if it is UTF-8, and else with the broken bytes spelt out. NULL for NULL. */
static inline json_t *json_text(const char *text) {
    json_t *string = json_string(text);
    if (string || !text)
        return string;
    struct phrase phrase;
    describe_text(phrase_begin(&phrase), text);
    return phrase_end(&phrase);
}

static inline json_t *json_count(uint64_t count) {
    return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}

static inline uint64_t count_at(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static inline const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* Takes over `value`. A field that does not apply is left out, so NULL sets nothing. */
static inline void set_field(json_t *object, const char *key, json_t *value) {
    if (value)
        json_object_set_new(object, key, value);
}
