#include "report/suppressions.h"

#include "report/phrase.h"
#include "report/terminal.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

/* file:line, or else module+offset, as the report shows a frame. */
static void describe_place(char *text, size_t size, const json_t *frame) {
    if (text_at(frame, "file"))
        snprintf(text, size, "%s:%" PRIu64, text_at(frame, "file"), count_at(frame, "line"));
    else if (text_at(frame, "module"))
        snprintf(text, size, "%s+0x%" PRIx64, text_at(frame, "module"), count_at(frame, "offset"));
    else
        *text = '\0';
}

static bool path_matches(const char *pattern, const char *path) {
    return path && *path &&
           (pattern_matches(pattern, path) || pattern_matches(pattern, basename(path)));
}

bool frames_match(const char *pattern, const json_t *frames) {
    size_t index;
    json_t *frame;
    json_array_foreach (frames, index, frame) {
        char place[PATH_MAX + 32] = "";
        if (strpbrk(pattern, ":+"))
            describe_place(place, sizeof place, frame);
        if (pattern_matches(pattern, text_at(frame, "function")) ||
            path_matches(pattern, text_at(frame, "file")) ||
            path_matches(pattern, text_at(frame, "module")) || path_matches(pattern, place))
            return true;
    }
    return false;
}

json_t *suppression_share(json_t *own, json_t *all, const struct rule *rule) {
    json_t *pattern = json_text(rule->pattern);
    json_t *key = json_sprintf("%s:%s", kind_name(rule->kind), json_string_value(pattern));
    json_t *item = json_object_get(all, json_string_value(key));
    if (!item)
        json_object_set_new(all, json_string_value(key),
                            item = json_pack("{ss sO si}", "kind", kind_name(rule->kind), "pattern",
                                             pattern, "count", 0));
    json_object_set(own, json_string_value(key), item);
    json_decref(pattern);
    json_decref(key);
    return item;
}

static json_t *first_match(const json_t *list, unsigned kind, const char *name,
                           const json_t *stacks) {
    const char *key, *stack_name;
    json_t *item, *frames;
    json_object_foreach ((json_t *)list, key, item) {
        const char *pattern = text_at(item, "pattern");
        if (strcmp(text_at(item, "kind"), kind_name(kind)) != 0)
            continue;
        if (pattern_matches(pattern, name))
            return item;
        json_object_foreach ((json_t *)stacks, stack_name, frames)
            if (frames_match(pattern, frames))
                return item;
    }
    return NULL;
}

json_t *suppression_naming(const json_t *list, unsigned kind, const char *name) {
    return name ? first_match(list, kind, name, NULL) : NULL;
}

json_t *suppression_in_stacks(const json_t *list, unsigned kind, const json_t *stacks) {
    return first_match(list, kind, NULL, stacks);
}

void suppression_count(json_t *suppression, uint64_t count) {
    set_field(suppression, "count", json_count(count_at(suppression, "count") + count));
}

/* Whatever would end the line, or be trimmed from it, becomes a star. */
static void write_exactly(FILE *out, const char *name) {
    for (size_t i = 0; name[i] && i < MAX_PATTERN_BYTES - 32; i++)
        fputc((unsigned char)name[i] < ' ' || name[i] == 0x7F ? '*' : name[i], out);
    fputs(strlen(name) > MAX_PATTERN_BYTES - 32 ? "*" : "", out);
}

/* Every stack passes through these, so their names would hide too much. */
static bool is_everywhere(const char *function) {
    return !function || strcmp(function, "main") == 0;
}

/* As narrow as will outlast an edit: the function that holds the offending line. */
static void write_pattern(FILE *out, const json_t *finding) {
    const json_t *stacks = json_object_get(finding, "stacks"), *frames = NULL;
    static const char *const order[] = {"at", "call", "other", "created"};
    for (size_t i = 0; i < sizeof order / sizeof *order && !json_array_size(frames); i++)
        frames = json_object_get(stacks, order[i]);
    const json_t *frame = json_array_get(frames, telling_frame(frames));
    const char *kind = text_at(finding, "kind"), *op = text_at(finding, "op");
    int number = kind_named(kind, strlen(kind));
    bool is_the_kernels = number == KIND_INPUT_MUTATED || number == KIND_OUT_OF_BOUNDS ||
                          number == KIND_UNWRITTEN_OUTPUT;
    const char *name = is_the_kernels && op ? op : text_at(frame, "function");
    char place[PATH_MAX + 32];
    describe_place(place, sizeof place, frame);
    name = is_everywhere(name) && *place ? basename(place) : name ? name : op;
    fprintf(out, "%s:%s", kind, name ? "^" : "*");
    if (name) {
        write_exactly(out, name);
        fputc('$', out);
    }
}

void suppressions_print(FILE *out, const json_t *report, bool everything) {
    (void)everything;
    json_t *written = json_object(), *finding;
    size_t index;
    json_array_foreach (json_object_get(report, "findings"), index, finding) {
        struct phrase phrase;
        write_pattern(phrase_begin(&phrase), finding);
        fclose(phrase.out);
        if (!json_object_get(written, checked(phrase.text)))
            fprintf(out, "# %s\n%s\n", text_at(finding, "message"), phrase.text);
        json_object_set_new_nocheck(written, phrase.text, json_true());
        free(phrase.text);
    }
    json_decref(written);
}
