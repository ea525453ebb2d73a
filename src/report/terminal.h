/* The pieces that text reports are drawn from. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct terminal {
    FILE *out;
    bool everything;
    const char *bold, *dim, *red, *green, *yellow, *cyan, *plain; /* "" without colour */
    char *here; /* the current folder, to shorten paths */
};

/* Colour is for terminals, unless NO_COLOR is set. */
void terminal_open(struct terminal *terminal, FILE *out, bool everything);
void terminal_close(struct terminal *terminal);
/* 1,234 things */
void print_count(FILE *out, uint64_t count, const char *noun);
/* f32[3, 4] "label", from an object's fields, after a space. */
void print_type(FILE *out, const json_t *object);
/* function  file:line */
void print_frame(const struct terminal *terminal, const json_t *frame, int width);
/* The innermost frame whose source is the user's, or else the innermost. */
size_t telling_frame(const json_t *frames);
/* With the telling frame's line quoted. The outer frames that `shown` has too are left out. */
void print_stack(const struct terminal *terminal, const char *title, const json_t *frames,
                 const json_t *shown);
void print_telling_frame(const struct terminal *terminal, const json_t *frames);
/* Right-aligned in a column, with a gap after it. */
void print_bytes_column(FILE *out, uint64_t bytes, const char *sign);
/* pid 4121, rank 2 on node7 */
void print_process_name(FILE *out, const json_t *process);
/* Whatever the process's object has of ops in flight, a peak, a timeline and a profile. */
void print_process_sections(const struct terminal *terminal, const json_t *process,
                            bool with_ops_in_flight);
