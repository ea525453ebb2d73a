/* For scenarios that each register one op, "suspect", and run it. */
#pragma once

#include "scenario.h"

static inline void add_suspect(ftr_op op) {
    op.name = "suspect";
    op.sim = op.cpu;
    EXPECT(ftr_op_register(&op) == FTR_OK);
}

/* The status that a call with the scenario's fault should give. QUIET says that none will. */
static inline ftr_status if_faulty(ftr_status status) {
    return faulty && !getenv("QUIET") ? status : FTR_OK;
}

static inline ftr_array run_suspect(ftr_array in, ftr_array out, ftr_status status) {
    EXPECT(ftr_op_run("suspect", &in, 1, &out, 1, NULL) == if_faulty(status)); /* @call */
    return out;
}

static inline int64_t number_argument(int64_t otherwise) {
    return *argument ? strtoll(argument, NULL, 10) : otherwise;
}

static inline const float *floats_of(ftr_array array) {
    const float *data = ftr_array_read(array);
    EXPECT(data != NULL);
    return data;
}

/* In a workspace, on the device that DEVICE names. */
static inline int play_on_device(const struct scenario *scenarios, int argc, char **argv) {
    const char *device = getenv("DEVICE");
    EXPECT(ftr_device_use(device ? device : "cpu") == FTR_OK && ftr_workspace_open() == FTR_OK);
    int status = play(scenarios, argc, argv);
    ftr_workspace_close(); /* @closed */
    return status;
}
