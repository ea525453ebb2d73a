/* Matching suppressions against findings, counting what each hid, and writing new ones. */
#pragma once

#include "report/trace.h"
#include "trace/rules.h"

#include <jansson.h>

/* Whether the pattern matches the function, file, module or place of any of the frames. */
bool frames_match(const char *pattern, const json_t *frames);

/* A list holds an object for each suppression, with its kind, pattern and count. This returns the
 * rule's object in `all`, which it adds if it is new, and puts it in `own` too. */
json_t *suppression_share(json_t *own, json_t *all, const struct rule *rule);
/* The first of this kind that matches the name, or else NULL. */
json_t *suppression_naming(const json_t *list, unsigned kind, const char *name);
/* The same for an object of stacks. */
json_t *suppression_in_stacks(const json_t *list, unsigned kind, const json_t *stacks);
void suppression_count(json_t *suppression, uint64_t count);

/* A suppressions file that would hide each finding of a report. */
void suppressions_print(FILE *out, const json_t *report, bool everything);
