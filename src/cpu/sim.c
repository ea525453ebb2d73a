/* A device made of host memory and the CPU's primitives. Its work waits in a queue until someone
 * needs the result, so a missing transfer or sync gives wrong answers, as it would on a GPU. */
#include "cpu/cpu.h"
#include "device/device.h"

#include <stdlib.h>

/* The queue runs by itself at these sizes, to bound its memory. */
enum { QUEUE_TASKS = 64, QUEUE_BYTES = 64 << 20 };

static struct task {
    enum { UPLOAD, MAP, REDUCE, TAKE, RANDOM, MULTIPLY, FACTOR_LU } kind;
    union {
        struct {
            void *device, *staged;
            size_t bytes;
        } memory;
        struct {
            enum formula formula;
            ftr_dtype compute;
            struct loop loop;
        } map;
        struct {
            struct random_stream stream;
            struct loop loop;
        } random;
        struct reduction reduction;
        struct take take;
        struct product product;
        struct factoring factoring;
    };
} queue[QUEUE_TASKS];
static int queued;
static int kernels_running;
static size_t queued_bytes;
static struct bad_index bad_index;
static ftr_status failure;

static ftr_status run(const struct task *task) {
    switch (task->kind) {
    case UPLOAD:
        memcpy(task->memory.device, task->memory.staged, task->memory.bytes);
        free(task->memory.staged);
        break;
    case MAP:
        return cpu_map(task->map.formula, task->map.compute, &task->map.loop);
    case REDUCE:
        return cpu_reduce(&task->reduction);
    case TAKE:
        cpu_take(&task->take, &bad_index);
        break;
    case RANDOM:
        return cpu_random(&task->random.stream, &task->random.loop);
    case MULTIPLY:
        return cpu_multiply(&task->product);
    case FACTOR_LU:
        return cpu_factor_lu(&task->factoring);
    }
    return FTR_OK;
}

static void drain(void) {
    for (int i = 0; i < queued; i++) {
        ftr_status status = run(&queue[i]);
        failure = failure == FTR_OK ? status : failure;
    }
    queued = 0;
    queued_bytes = 0;
}

static ftr_status enqueue(const struct task *task) {
    if (queued == QUEUE_TASKS || queued_bytes > QUEUE_BYTES)
        drain();
    queue[queued++] = *task;
    if (kernels_running)
        drain();
    return FTR_OK;
}

static ftr_status upload(void *device, const void *host, size_t bytes) {
    void *staged = malloc(bytes);
    if (!staged)
        return ftr_fail(FTR_OUT_OF_MEMORY, "sim: no memory to upload %zu bytes", bytes);
    queued_bytes += bytes;
    return enqueue(&(struct task){UPLOAD, .memory = {device, memcpy(staged, host, bytes), bytes}});
}

static ftr_status download(void *host, const void *device, size_t bytes) {
    drain();
    memcpy(host, device, bytes);
    return FTR_OK;
}

static ftr_status synchronize(void) {
    drain();
    ftr_status status = bad_index.op        ? fail_bad_index(&bad_index)
                        : failure != FTR_OK ? ftr_fail(failure, "sim: a queued op failed")
                                            : FTR_OK;
    bad_index.op = NULL;
    failure = FTR_OK;
    return status;
}

static void set_in_kernel(bool inside) {
    drain();
    kernels_running += inside ? 1 : -1;
}

static ftr_status map(enum formula formula, ftr_dtype compute, const struct loop *loop) {
    return enqueue(&(struct task){MAP, .map = {formula, compute, *loop}});
}

static ftr_status reduce(const struct reduction *reduction) {
    return enqueue(&(struct task){REDUCE, .reduction = *reduction});
}

static ftr_status take(const struct take *what) {
    return enqueue(&(struct task){TAKE, .take = *what});
}

static ftr_status draw(const struct random_stream *stream, const struct loop *loop) {
    return enqueue(&(struct task){RANDOM, .random = {*stream, *loop}});
}

static ftr_status multiply(const struct product *product) {
    return enqueue(&(struct task){MULTIPLY, .product = *product});
}

static ftr_status factor_lu(const struct factoring *factoring) {
    return enqueue(&(struct task){FACTOR_LU, .factoring = *factoring});
}

const struct backend sim_backend = {
    .device = FTR_SIM,
    .upload = upload,
    .download = download,
    .sync = synchronize,
    .wait = drain,
    .set_in_kernel = set_in_kernel,
    .map = map,
    .reduce = reduce,
    .take = take,
    .random = draw,
    .multiply = multiply,
    .factor_lu = factor_lu,
};
