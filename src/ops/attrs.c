#include "array/local.h"
#include "ops/catalog.h"

ftr_attr ftr_attr_int(const char *name, int64_t value) {
    return (ftr_attr){.name = name, .type = FTR_ATTR_INT, .integer = value};
}

ftr_attr ftr_attr_real(const char *name, double value) {
    return (ftr_attr){.name = name, .type = FTR_ATTR_REAL, .real = value};
}

ftr_attr ftr_attr_bool(const char *name, bool value) {
    return (ftr_attr){.name = name, .type = FTR_ATTR_BOOL, .integer = value};
}

ftr_attr ftr_attr_dtype(const char *name, ftr_dtype value) {
    return (ftr_attr){.name = name, .type = FTR_ATTR_DTYPE, .integer = value};
}

ftr_attr ftr_attr_ints(const char *name, int count, const int64_t *values) {
    return (ftr_attr){.name = name, .type = FTR_ATTR_INTS, .count = count, .ints = values};
}

/* `value` has its declared name and type. A list of one points into `given`. */
static ftr_status convert(ftr_attr *value, const ftr_attr *given) {
    static const char *const wanted[] = {[FTR_ATTR_INT] = "an integer",
                                         [FTR_ATTR_REAL] = "a number",
                                         [FTR_ATTR_BOOL] = "a bool",
                                         [FTR_ATTR_INTS] = "a list of integers",
                                         [FTR_ATTR_DTYPE] = "a dtype"};
    bool from_int = given->type == FTR_ATTR_INT && value->type != FTR_ATTR_DTYPE;
    if (given->type != value->type && !from_int)
        return ftr_fail(FTR_INVALID_ARGUMENT, "attribute %s must be %s", value->name,
                        wanted[value->type]);
    value->integer = value->type == FTR_ATTR_BOOL ? given->integer != 0 : given->integer;
    value->real = from_int ? (double)given->integer : given->real;
    value->count = from_int ? 1 : given->count;
    value->ints = from_int ? &given->integer : given->ints;
    if (value->type == FTR_ATTR_INTS && (value->count < 0 || (value->count && !value->ints)))
        return ftr_fail(FTR_INVALID_ARGUMENT, "attribute %s has a count of %d and %s list",
                        value->name, value->count, value->ints ? "a" : "no");
    if (value->type == FTR_ATTR_DTYPE && (value->integer < FTR_BOOL || value->integer > FTR_F64))
        return ftr_fail(FTR_BAD_DTYPE, "attribute %s: %" PRId64 " is not a dtype", value->name,
                        value->integer);
    return FTR_OK;
}

static ftr_status refuse_unknown(const struct op *op, const char *name) {
    ftr_fail(FTR_INVALID_ARGUMENT, "there is no attribute \"%s\"; it takes%s", name,
             op->attr_count ? "" : " none");
    for (int i = 0; i < op->attr_count; i++)
        ftr_fail(FTR_INVALID_ARGUMENT, "%s%s %s", ftr_last_error(), i ? "," : "",
                 op->descriptor.attrs[i].name);
    return FTR_INVALID_ARGUMENT;
}

ftr_status attrs_resolve(const struct op *op, const ftr_attr *given, ftr_attr *values) {
    for (int i = 0; i < op->attr_count; i++)
        values[i] = op->descriptor.attrs[i];
    values[op->attr_count].name = NULL;
    for (unsigned seen = 0; given && given->name; given++) {
        int i = 0;
        while (i < op->attr_count && !names_match(values[i].name, given->name))
            i++;
        if (i == op->attr_count)
            return refuse_unknown(op, given->name);
        if (seen >> i & 1)
            return ftr_fail(FTR_INVALID_ARGUMENT, "attribute %s is given twice", values[i].name);
        seen |= 1U << i;
        TRY(convert(&values[i], given));
    }
    return FTR_OK;
}
