#include "report/html_tables.h"

#include "report/phrase.h"

#include <string.h>
#include <sys/stat.h>

enum { LINES_AROUND = 3, LINE_WIDTH = 160 };

void tables_open(struct tables *tables) {
    *tables = (struct tables){.frames = {json_array(), json_object()},
                              .stacks = {json_array(), json_object()},
                              .texts = {json_array(), json_object()}};
}

void tables_close(struct tables *tables, json_t *data) {
    set_field(data, "frames", tables->frames.items);
    set_field(data, "stacks", tables->stacks.items);
    set_field(data, "texts", tables->texts.items);
    json_decref(tables->frames.numbers);
    json_decref(tables->stacks.numbers);
    json_decref(tables->texts.numbers);
}

static int add_size(const char *text, size_t length, void *size) {
    for (size_t i = 0; i < length; i++)
        *(size_t *)size += text[i] == '<' ? strlen(ESCAPED_ANGLE) : 1;
    return 0;
}

void tables_count(struct tables *tables, const json_t *value) {
    json_dump_callback(value, add_size, &tables->size, PAGE_JSON);
    tables->size++;
}

static FILE *open_users_source(const char *path) {
    struct stat about;
    if (!path || strstr(path, "/usr/include/") || strstr(path, "/usr/lib/") ||
        stat(path, &about) != 0 || !S_ISREG(about.st_mode))
        return NULL;
    return fopen(path, "re");
}

/* A copy of the frame with the lines around its own, if they can be read. */
static json_t *with_source(json_t *frame) {
    json_t *copy = json_copy(frame);
    FILE *file = open_users_source(text_at(frame, "file"));
    if (!file)
        return copy;
    uint64_t own = count_at(frame, "line"), first = own > LINES_AROUND ? own - LINES_AROUND : 1;
    json_t *lines = json_array();
    char *line = NULL;
    size_t capacity = 0;
    for (uint64_t at = 1; at <= own + LINES_AROUND && getline(&line, &capacity, file) >= 0; at++) {
        size_t length = strcspn(line, "\r\n");
        line[length < LINE_WIDTH ? length : LINE_WIDTH] = '\0';
        if (at >= first)
            json_array_append_new(lines, json_text(line));
    }
    if (own && first + json_array_size(lines) > own)
        json_object_update_new(
            copy, json_pack("{so sO}", "first_line", json_count(first), "source", lines));
    json_decref(lines);
    free(line);
    fclose(file);
    return copy;
}

/* If the value is new, the table gets what `complete` makes of it. */
static json_t *number_in(struct tables *tables, struct table *table, json_t *value,
                         json_t *(*complete)(json_t *value)) {
    char *key = checked(json_dumps(value, PAGE_JSON));
    json_t *number = json_object_get(table->numbers, key);
    if (!number) {
        number = json_count(json_array_size(table->items));
        json_object_set_new_nocheck(table->numbers, key, number);
        json_t *item = complete(value);
        tables_count(tables, item);
        json_array_append_new(table->items, item);
    }
    free(key);
    return json_incref(number);
}

json_t *tables_stack(struct tables *tables, json_t *frames) {
    json_t *numbers = json_array(), *frame;
    size_t index;
    json_array_foreach (frames, index, frame)
        json_array_append_new(numbers, number_in(tables, &tables->frames, frame, with_source));
    json_t *number = number_in(tables, &tables->stacks, numbers, json_copy);
    json_decref(numbers);
    json_decref(frames);
    return number;
}

json_t *tables_text(struct tables *tables, json_t *text) {
    json_t *number = number_in(tables, &tables->texts, text ? text : json_null(), json_copy);
    json_decref(text);
    return number;
}

static void number_stacks(struct tables *tables, json_t *item) {
    static const char *const keys[] = {"at", "call", "created", "freed", "other", "last_use"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        json_t *frames = json_object_get(item, keys[i]);
        if (json_is_array(frames))
            set_field(item, keys[i], tables_stack(tables, json_incref(frames)));
    }
    if (json_object_get(item, "stacks"))
        number_stacks(tables, json_object_get(item, "stacks"));
    size_t index;
    json_t *array;
    json_array_foreach (json_object_get(item, "largest"), index, array)
        number_stacks(tables, array);
}

size_t tables_fit(struct tables *tables, json_t *list, size_t room) {
    size_t end = tables->size + room, count = json_array_size(list), kept = 0;
    for (; kept < count && tables->size < end; kept++) {
        number_stacks(tables, json_array_get(list, kept));
        tables_count(tables, json_array_get(list, kept));
    }
    for (size_t i = count; i > kept; i--)
        json_array_remove(list, i - 1);
    return count - kept;
}
