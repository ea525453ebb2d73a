/* The tracer's own lines on standard error. */
#pragma once

#include <stdio.h>

/* Gathers text for one write, so that threads' lines do not mix and the host's stdio is left
 * alone. notice_begin returns NULL without memory. */
struct notice {
    FILE *out;
    char *text;
    size_t size;
    int saved_errno;
};
FILE *notice_begin(struct notice *notice);
void notice_end(struct notice *notice, int fd);

/* "functrace: ...", as one line. */
void notice(const char *format, ...) __attribute__((format(printf, 1, 2), cold));
