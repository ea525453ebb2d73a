/* A file that is written beside its place, and moved there only when it is whole. There is one
 * at a time, and it is removed if the process exits or is told to end. */
#pragma once

#include <stdbool.h>

/* Makes an empty file and returns its absolute path, or NULL with errno set. */
const char *draft_begin(const char *path);
/* Puts it in the place of the file at that path. False with errno set. */
bool draft_publish(void);
