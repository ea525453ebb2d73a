/* The text at the head of a .npy file: a Python dictionary of dtype, order and shape. */
#pragma once

#include <functrace.h>

struct npy_header {
    ftr_dtype dtype;
    bool column_major, big_endian;
    int rank;
    int64_t shape[FTR_MAX_RANK];
};

/* `text` ends at a NUL. */
ftr_status npy_header_parse(const char *text, struct npy_header *header);
/* The dtype must be one that NumPy has. */
void npy_header_print(FILE *out, const struct npy_header *header);
