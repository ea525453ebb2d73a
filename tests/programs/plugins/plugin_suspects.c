/* Ops on vectors whose faults depend on their operands, so that only a faithful replay has them. */
#include <functrace.h>
#include <math.h>

static float *at(const ftr_operand *vector, int64_t i) {
    return (float *)vector->data + i * vector->strides[0];
}

static ftr_status clamp(const ftr_call *call) {
    for (int64_t i = 0; i < call->in->count; i++) {
        if (*at(call->in, i) > call->attrs[0].real)
            *at(call->in, i) = (float)call->attrs[0].real;
        *at(call->out, i) = *at(call->in, i);
    }
    return FTR_OK;
}

static ftr_status ignore_strides(const ftr_call *call) {
    for (int64_t i = 0; i < call->in->count; i++)
        ((float *)call->out->data)[i] = -*at(call->in, i);
    return FTR_OK;
}

static ftr_status copy_first(const ftr_call *call) {
    for (int64_t i = 0; i < call->attrs[0].integer; i++)
        *at(call->out, i) = *at(call->in, i % call->in->count);
    return FTR_OK;
}

static ftr_status accumulate(const ftr_call *call) {
    for (int64_t i = 0; i < call->in->count; i++)
        *at(call->out, i) += *at(call->in, i);
    return FTR_OK;
}

/* It has spoilt its output by the time it crashes. */
static ftr_status crash_at_three(const ftr_call *call) {
    static float *volatile nowhere;
    for (int64_t i = 0; i < call->in->count; i++) {
        float *to = *at(call->in, i) == 3 ? nowhere : at(call->out, i);
        *at(call->out, i) = 0;
        *to = 0; /* NOLINT(*NullDereference) */
    }
    return FTR_OK;
}

/* Its result is made of its attributes. */
static ftr_status echo(const ftr_call *call) {
    const ftr_attr *attrs = call->attrs;
    float values[] = {(float)attrs[0].integer, (float)isinf(attrs[1].real), (float)attrs[2].integer,
                      (float)attrs[3].ints[attrs[3].count - 1], (float)attrs[4].integer};
    for (int i = 0; i < 5; i++)
        *at(call->out, i) = values[i];
    return FTR_OK;
}

__attribute__((constructor)) static void register_ops(void) {
    ftr_op ops[] = {
        {"clamp", .cpu = clamp, .attrs = FTR_ATTRS(ftr_attr_real("most", INFINITY))},
        {"ignore_strides", .cpu = ignore_strides},
        {"copy_first", .cpu = copy_first, .attrs = FTR_ATTRS(ftr_attr_int("count", 0))},
        {"accumulate", .cpu = accumulate, .partial_outputs = 1},
        {"crash_at_three", .cpu = crash_at_three, .in_place = true},
        {"../\"echo\"\n\xff", .cpu = echo,
         .attrs = FTR_ATTRS(ftr_attr_int("int", 0), ftr_attr_real("real", 0),
                            ftr_attr_bool("bool", false), ftr_attr_ints("ints", 0, NULL),
                            ftr_attr_dtype("dtype", FTR_F32), ftr_attr_dtype("none", 0))}};
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
        ops[i].inputs = ops[i].outputs = 1;
        ops[i].sim = ops[i].cpu;
        ftr_op_register(&ops[i]);
    }
}
