/* Loading an op call that FUNCTRACE_REPRODUCERS saved. Part of libfunctrace. */
#ifndef FUNCTRACE_REPRODUCER_H
#define FUNCTRACE_REPRODUCER_H

#include <functrace.h>

/* The arguments for ftr_device_use and ftr_op_run. */
typedef struct {
    const char *device, *op;
    ftr_array *in, *out;
    int in_count, out_count;
    const ftr_attr *attrs;
} ftr_reproducer;

/* Makes the operands as they were before the call; NULL on failure. They join no workspace. */
FTR_API ftr_reproducer *ftr_reproducer_load(const char *folder);
/* Frees the operands too, with any outputs that a run has put in `out`. NULL is fine. */
FTR_API void ftr_reproducer_free(ftr_reproducer *reproducer);

#endif
