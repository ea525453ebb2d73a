/* A reproducer's folder, as docs/reproducers.md describes it. */
#pragma once

#include "ops/execution.h"

#define CALL_FILE "call.json"
#define DATA_FILE "%d.data"
#define UNWRITTEN_FILE "%d.unwritten"

enum { REPRODUCER_VERSION = 1 };

/* What the operands are built from. The first three hold bytes, and the others lie in a base. */
enum part_kind { PART_BUFFER, PART_CONSTANT, PART_MEMORY, PART_WRAP, PART_VIEW, PART_KIND_END };
#define PART_KIND_NAMES "buffer", "constant", "memory", "wrap", "view"

/* Gives `details` the files for a call that has not yet run, or else the reason why not. Nothing
 * that the workload can see changes. The caller frees the list and each file's bytes. */
void reproducer_capture(const struct execution *run, ftr_hook_details *details);
