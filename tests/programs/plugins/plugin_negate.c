/* A plugin whose kernel may store to its input. */
#include <functrace.h>

static bool planted;

static ftr_status negate(const ftr_call *call) {
    float *in = call->in[0].data, *out = call->out[0].data;
    for (int64_t i = 0; i < call->in[0].count; i++)
        out[i] = -in[i];
    if (planted)
        in[1] = -5; /* @plugin_store */
    return FTR_OK;
}

ftr_array plugin_run(ftr_array x, bool faulty) {
    ftr_array y = {0};
    planted = faulty;
    ftr_op op = {.name = "plugin_negate", .inputs = 1, .outputs = 1, .cpu = negate};
    ftr_op_register(&op);
    ftr_op_run("plugin_negate", &x, 1, &y, 1, NULL); /* @plugin_call */
    return y;
}
