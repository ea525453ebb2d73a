/* Traces in other tools' formats, as docs/exports.md describes them. */
#pragma once

#include "report/report.h"

struct export_job {
    const struct traces *traces;
    json_t *report; /* its processes are in the order of the traces; writers add to its notes */
    struct symbols *symbols;
    const struct weighing *weighing; /* for folded stacks */
    const char *version;
};

/* A failure to write is left in the stream. */
void export_perfetto(const struct export_job *job, FILE *out);
void export_folded(const struct export_job *job, FILE *out);
void export_sarif(const struct export_job *job, FILE *out);
/* Fills the empty file at `path`. Says why and returns false if it cannot. */
bool export_sqlite(const struct export_job *job, const char *path);

/* Which bytes folded stacks count. NULL if there is no such choice. */
const struct weighing *weighing_named(const char *name);
