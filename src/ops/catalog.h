/* The ops that a process knows: the built-in table and those registered. None is ever removed. */
#pragma once

#include <functrace.h>

struct op {
    ftr_op descriptor; /* first, so that a call's op leads back here */
    int variant;       /* tells apart built-in ops that share a kernel */
    bool built_in;
    int attr_count;
    _Atomic uint32_t traced_name; /* 0 until first needed */
    struct op *_Atomic next_in_bucket;
};

/* NULL, with the error set, if there is none. */
struct op *op_find(const char *name);
/* Equal but for case and underscores. */
bool names_match(const char *a, const char *b);
/* Fills `values` with each declared attribute: the given one, or else its default. */
ftr_status attrs_resolve(const struct op *op, const ftr_attr *given, ftr_attr *values);
ftr_status op_execute(struct op *op, const ftr_array *in, int in_count, ftr_array *out,
                      int out_count, const ftr_attr *attrs);

enum {
    BUILT_IN_COUNT = 0
#define FTR_OP(...) +1 /* NOLINT(bugprone-macro-parentheses) */
#include <functrace/op_table.h>
#undef FTR_OP
};
extern struct op built_in_ops[BUILT_IN_COUNT];

static inline int op_variant(const ftr_call *call) {
    return ((const struct op *)call->op)->variant;
}
