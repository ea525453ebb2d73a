/* A user's CUDA kernel as an op: `cuda_op faulty|correct`. */
#include <cstring>
#include <functrace.h>

static bool faulty;

__global__ void twice(float *x, float *y, bool in_place) {
    y[threadIdx.x] = 2 * x[threadIdx.x];
    if (in_place && threadIdx.x == 2)
        x[threadIdx.x] = y[threadIdx.x];
}

static ftr_status on_cuda(const ftr_call *call) {
    twice<<<1, call->in[0].count, 0, static_cast<cudaStream_t>(call->stream)>>>(
        static_cast<float *>(call->in[0].data), static_cast<float *>(call->out[0].data), faulty);
    return FTR_OK;
}

static ftr_status on_cpu(const ftr_call *) {
    return ftr_fail(FTR_OP_FAILED, "this op is for the GPU");
}

int main(int argc, char **argv) {
    faulty = argc > 1 && strcmp(argv[1], "faulty") == 0;
    ftr_op op = {};
    op.name = "twice";
    op.inputs = op.outputs = 1;
    op.cpu = on_cpu;
    op.cuda = on_cuda;
    if (ftr_op_register(&op) != FTR_OK || ftr_device_use("cuda") != FTR_OK)
        return 1;
    const float values[] = {1, 2, 3, 4};
    const int64_t size = 4;
    ftr_workspace_open();
    ftr_array x = ftr_array_from(values, FTR_F32, 1, &size), y = {0};
    ftr_status status = ftr_op_run("twice", &x, 1, &y, 1, nullptr);
    const auto *sum = static_cast<const float *>(ftr_array_read(ftr_sum(y, nullptr)));
    bool right = sum && *sum == 20 && status == (faulty ? FTR_INPUT_MUTATED : FTR_OK);
    ftr_workspace_close();
    return !right;
}
