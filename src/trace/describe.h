/* Events and findings in words. Built into both the tracer and the reader, so that the log, the
 * error message and the report say the same thing. */
#pragma once

#include "trace/format.h"

#include <stdio.h>

/* `find` returns a journal entry's payload, or NULL if that number is no entry of that kind. */
struct glossary {
    const void *(*find)(const void *context, uint64_t number, enum entry_kind kind);
    const void *context;
};

/* Users' text, with control characters and broken UTF-8 spelt as \xNN. */
void describe_text(FILE *out, const char *text);
void describe_bytes(FILE *out, uint64_t bytes);
/* `before` and the name in quotes, or nothing if that number is no name. */
void describe_name(FILE *out, const struct glossary *glossary, const char *before, uint64_t number);
/* f32[3, 4] "label", with whichever parts are known, after a space. */
void describe_type(FILE *out, const struct glossary *glossary, uint64_t layout, uint64_t label);
void describe_event(FILE *out, const struct glossary *glossary, unsigned kind,
                    const uint64_t *arguments);
void describe_finding(FILE *out, const struct glossary *glossary, const struct finding *finding);
const char *event_name(unsigned kind);
const char *kind_name(unsigned kind);
/* Ignores case. -1 if there is no such kind. */
int kind_named(const char *name, size_t length);
/* NULL for CAUSE_NONE. */
const char *cause_name(unsigned cause);
const char *level_name(unsigned level);
