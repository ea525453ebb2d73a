/* Turns the op table into descriptors and typed functions. */
#include "array/local.h"
#include "ops/catalog.h"
#include "ops/families.h"

#define ATTRS(...) .attrs = FTR_ATTRS(__VA_ARGS__)
#define INT_ATTR(key, value) {.name = (key), .type = FTR_ATTR_INT, .integer = (value)}
#define BOOL_ATTR(key, value) {.name = (key), .type = FTR_ATTR_BOOL, .integer = (value)}
#define DTYPE_ATTR(key, value) {.name = (key), .type = FTR_ATTR_DTYPE, .integer = (value)}
#define REAL_ATTR(key, value) {.name = (key), .type = FTR_ATTR_REAL, .real = (value)}
#define INTS_ATTR(key) {.name = (key), .type = FTR_ATTR_INTS}

#define OPERANDS_UNARY .inputs = 1, .outputs = 1
#define OPERANDS_BINARY .inputs = 2, .outputs = 1
#define OPERANDS_UNARY_ATTRS OPERANDS_UNARY
#define OPERANDS_BINARY_ATTRS OPERANDS_BINARY
#define OPERANDS_TWO_OUTPUTS .inputs = 1, .outputs = 2

enum {
#define FTR_OP(op, ...) OP_##op,
#include <functrace/op_table.h>
#undef FTR_OP
};

/* A built-in kernel is composed from the back end's primitives, so one serves every device. */
struct op built_in_ops[BUILT_IN_COUNT] = {
#define FTR_OP(op, form, kernel, its_variant, rule, text, ...)                                     \
    {.descriptor = {.name = #op,                                                                   \
                    OPERANDS_##form,                                                               \
                    .cpu = (kernel),                                                               \
                    .sim = (kernel),                                                               \
                    .cuda = (kernel),                                                              \
                    .shape_rule = (rule),                                                          \
                    .summary = (text),                                                             \
                    __VA_ARGS__},                                                                  \
     .variant = (its_variant),                                                                     \
     .built_in = true},
#include <functrace/op_table.h>
#undef FTR_OP
};

ALWAYS_INLINE ftr_array one_output(int op, const ftr_array *in, int count, const ftr_attr *attrs) {
    ftr_array out = {0};
    op_execute(&built_in_ops[op], in, count, &out, 1, attrs);
    return out;
}

static ftr_status two_outputs(int op, ftr_array x, ftr_array *first, ftr_array *second,
                              const ftr_attr *attrs) {
    if (!first || !second)
        return ftr_fail(FTR_INVALID_ARGUMENT, "%s: a place for an output is NULL",
                        built_in_ops[op].descriptor.name);
    ftr_array out[2] = {{0}, {0}};
    ftr_status status = x.id ? op_execute(&built_in_ops[op], &x, 1, out, 2, attrs) : pin_status();
    *first = out[0];
    *second = out[1];
    return status;
}

#define CALL_UNARY(op) one_output(op, &x, 1, NULL)
#define CALL_BINARY(op) one_output(op, (ftr_array[]){x, y}, 2, NULL)
#define CALL_UNARY_ATTRS(op) one_output(op, &x, 1, attrs)
#define CALL_BINARY_ATTRS(op) one_output(op, (ftr_array[]){x, y}, 2, attrs)
#define CALL_TWO_OUTPUTS(op) two_outputs(op, x, first, second, attrs)

#define FTR_OP(op, form, ...)                                                                      \
    FTR_FORM_##form(ftr_##op) {                                                                    \
        return CALL_##form(OP_##op);                                                               \
    }
#include <functrace/op_table.h>
#undef FTR_OP
