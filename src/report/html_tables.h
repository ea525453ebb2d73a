/* The page holds each frame, stack and phrase once, and knows how large it has become. */
#pragma once

#include "report/report.h"

/* How the page spells its JSON. With no "<" in it, no text can end the script that holds it. */
#define ESCAPED_ANGLE "\\u003c"
enum { PAGE_JSON = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(9) };

struct tables {
    struct table {
        json_t *items, *numbers; /* a list, and each item's place in it by its JSON */
    } frames, stacks, texts;
    size_t size; /* in the page, of these and of all that tables_count was given */
};

void tables_open(struct tables *tables);
/* Gives the three lists to `data`. */
void tables_close(struct tables *tables, json_t *data);
/* These two take over their argument and return its number. A text may be NULL. */
json_t *tables_stack(struct tables *tables, json_t *frames);
json_t *tables_text(struct tables *tables, json_t *text);
void tables_count(struct tables *tables, const json_t *value);
/* Puts numbers for the stacks in a list's items, and drops those that come after `room` bytes.
 * Returns how many it dropped. */
size_t tables_fit(struct tables *tables, json_t *list, size_t room);
