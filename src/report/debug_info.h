/* One executable or shared object, read with libdw. */
#pragma once

#include "trace/format.h"

#include <jansson.h>

/* NULL, with the reason in *problem, unless the file is the very build that was traced. */
struct debug_info *debug_info_open(const struct module_entry *module, int64_t traced_at,
                                   const char **problem);
void debug_info_close(struct debug_info *info);
/* Appends the frames at an address, inlined ones first. Without `with_lines`, only the symbol
 * table is read, which saves unpacking a large library's debug information. */
void debug_info_frames(struct debug_info *info, uint64_t address, bool with_lines, json_t *frames);
