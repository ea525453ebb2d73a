#include "ops/primitives.h"

enum { ATTR_FIRST, ATTR_SECOND, ATTR_SEED, ATTR_DTYPE };

static double value_of(ftr_dtype dtype, const union element *element) {
    return scalar_double(scalar_load(dtype, element));
}

/* The largest value of a float dtype that is less than `limit`. */
static double last_below(ftr_dtype dtype, double limit) {
    union element element = {.i64 = 0};
    convert_element(dtype, &element, FTR_F64, &limit);
    double nearest = value_of(dtype, &element);
    if (nearest < limit)
        return nearest;
    /* Floats are a sign and a magnitude, so their neighbours are one away as integers. */
    uint64_t sign = (uint64_t)1 << (8 * dtype_size(dtype) - 1);
    element.i64 = nearest > 0 ? element.i64 - 1 : (int64_t)(((uint64_t)element.i64 | sign) + 1);
    return value_of(dtype, &element);
}

static double first_from(ftr_dtype dtype, double limit) {
    return -last_below(dtype, nextafter(-limit, INFINITY));
}

static ftr_status check_attributes(const ftr_call *call) {
    double first = call->attrs[ATTR_FIRST].real, second = call->attrs[ATTR_SECOND].real;
    ftr_dtype dtype = (ftr_dtype)call->attrs[ATTR_DTYPE].integer;
    if (!dtype_is_float(dtype))
        return ftr_fail(FTR_BAD_DTYPE, "attribute dtype is %s, but must be a float",
                        dtype_name(dtype));
    if (op_variant(call) == RANDOM_NORMAL && !(isfinite(first) && isfinite(second) && second >= 0))
        return ftr_fail(FTR_INVALID_ARGUMENT,
                        "mean %g and stddev %g must be finite, and stddev not negative", first,
                        second);
    if (op_variant(call) == RANDOM_UNIFORM &&
        !(isfinite(second - first) && first_from(dtype, first) <= last_below(dtype, second)))
        return ftr_fail(FTR_INVALID_ARGUMENT, "[%g, %g) must be finite and hold some %s value",
                        first, second, dtype_name(dtype));
    return FTR_OK;
}

ftr_status shape_random(const ftr_call *call) {
    const ftr_operand *listed = call->in;
    TRY(check_attributes(call));
    if (listed->rank != 1 || listed->count > FTR_MAX_RANK)
        return ftr_fail(FTR_BAD_SHAPE, "input 0 must be a vector of at most %d sizes",
                        FTR_MAX_RANK);
    const char *first = ftr_array_read(listed->array);
    if (!first)
        return ftr_last_status();
    int64_t sizes[FTR_MAX_RANK], stride = listed->strides[0] * dtype_size(listed->dtype);
    for (int axis = 0; axis < listed->count; axis++)
        sizes[axis] = scalar_load(listed->dtype, first + axis * stride).integer;
    return ftr_call_output(call, 0, (ftr_dtype)call->attrs[ATTR_DTYPE].integer, (int)listed->count,
                           sizes);
}

ftr_status run_random(const ftr_call *call) {
    static _Atomic uint64_t unseeded_calls;
    double first = call->attrs[ATTR_FIRST].real, second = call->attrs[ATTR_SECOND].real;
    int64_t seed = call->attrs[ATTR_SEED].integer;
    enum distribution distribution = (enum distribution)op_variant(call);
    struct random_stream stream = {
        .distribution = distribution,
        .key = seed == -1 ? random_bits(1, unseeded_calls++) : random_bits(0, (uint64_t)seed),
        .shift = first,
        .scale = distribution == RANDOM_UNIFORM ? second - first : second,
        .least = first_from(call->out->dtype, first),
        .most = last_below(call->out->dtype, second),
    };
    struct loop loop;
    loop_begin(&loop, call->out, NULL, NULL);
    loop_add_broadcast_axes(&loop, call->out, NULL, NULL);
    loop_simplify(&loop, KEEP_ORDER);
    return loop.count ? backend_of(call)->random(&stream, &loop) : FTR_OK;
}
