/* Bad accesses for AddressSanitizer and Valgrind to see. The argument is "ACCESS END COUNT", as in
 * "load last 5": a faulty scenario goes one element beyond that end, or comes after the free.
 * Several scenarios may follow each other on the command line. */
#include "scenario.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3 };

static struct plan {
    char access[16], end[16];
    int64_t count;
} plan;

/* Volatile, so that the loads and the calls of memcpy stay. */
static _Thread_local volatile float sink;
static volatile size_t one_float = sizeof(float);

static void read_plan(void) {
    int used = 0;
    EXPECT(sscanf(argument, "%15s %15s %n", plan.access, plan.end, &used) == 2);
    plan.count = strtol(argument + used, NULL, 10);
}

static ftr_array make(void) {
    ftr_array x = ftr_array_new(FTR_F32, SIZES(plan.count)); /* @made */
    return ftr_array_label(counted(x), "victim");
}

/* Apart, or clang merges the two calls of memcpy and gives them no line. */
OWN_FRAME static float copy_from(const float *at) {
    float value;
    memcpy(&value, at, one_float); /* @copy_from */
    return value;
}

OWN_FRAME static void touch(const void *data, bool beyond) {
    float *at =
        (float *)data + (strcmp(plan.end, "first") != 0 ? plan.count - 1 + beyond : -beyond);
    float value = 7;
    if (strcmp(plan.access, "load") == 0)
        value = *(volatile float *)at; /* @load */
    else if (strcmp(plan.access, "store") == 0)
        *(volatile float *)at = value; /* @store */
    else if (strcmp(plan.access, "copy_from") == 0)
        value = copy_from(at);
    else
        memcpy(at, &value, one_float); /* @copy_to */
    sink = value;
}

/* ---- Beyond either end ---------------------------------------------------------------------*/

static void copy(const ftr_call *call) {
    memcpy(call->out->data, call->in->data, (size_t)call->in->count * sizeof(float));
}

static ftr_status touch_input(const ftr_call *call) {
    copy(call);
    touch(call->in->data, faulty);
    return FTR_OK;
}

static ftr_status touch_output(const ftr_call *call) {
    copy(call);
    touch(call->out->data, faulty);
    return FTR_OK;
}

static void through_op(const char *name, const char *device) {
    EXPECT(ftr_device_use(device) == FTR_OK);
    ftr_array x = make(), y = make();
    EXPECT(ftr_op_run(name, &x, 1, &y, 1, NULL) == FTR_OK || faulty);
    EXPECT(ftr_array_read(y) != NULL);
    ftr_array_free(x);
    ftr_array_free(y);
    EXPECT(ftr_device_use("cpu") == FTR_OK);
}

static void input(void) {
    through_op("touch_input", "cpu");
}

static void output(void) {
    through_op("touch_output", "cpu");
}

static void sim_input(void) {
    through_op("touch_input", "sim");
}

static void sim_output(void) {
    through_op("touch_output", "sim");
}

static void read_pointer(void) {
    ftr_array x = make();
    touch(ftr_array_read(x), faulty);
    ftr_array_free(x);
}

static void write_pointer(void) {
    ftr_array x = make();
    touch(ftr_array_write(x), faulty);
    ftr_array_free(x);
}

/* ---- After the free ------------------------------------------------------------------------*/

static void outlive(ftr_array x, const void *data, int newcomers) {
    if (faulty)
        ftr_array_free(x); /* @freed */
    ftr_workspace_open();
    for (int i = 0; i < newcomers; i++)
        make();
    touch(data, false);
    ftr_workspace_close();
    if (!faulty)
        ftr_array_free(x);
}

static void freed(void) {
    ftr_array x = make();
    outlive(x, ftr_array_write(x), 0);
}

static void freed_read_pointer(void) {
    ftr_array x = make();
    outlive(x, ftr_array_read(x), 0);
}

static void freed_and_replaced(void) {
    ftr_array x = make();
    outlive(x, ftr_array_write(x), 4);
}

/* ---- In a child, and on threads ------------------------------------------------------------*/

static int status_of(pid_t child) {
    int status;
    EXPECT(waitpid(child, &status, 0) == child);
    return status;
}

static void in_child(void) {
    ftr_array x = make();
    ftr_array_free(make()); /* so that the fork has a freed buffer to copy too */
    pid_t child = fork();
    if (child == 0) {
        touch(ftr_array_write(x), faulty);
        ftr_array_free(ftr_add(x, x));
        ftr_array_free(x);
        exit(0);
    }
    EXPECT(status_of(child) == 0 || faulty);
    touch(ftr_array_write(x), false);
    ftr_array_free(x);
}

static void *work(void *shared) {
    for (int i = 0; i < 10; i++) {
        ftr_array y = {0};
        EXPECT(ftr_op_run("touch_output", shared, 1, &y, 1, NULL) == FTR_OK || faulty);
        ftr_array_free(ftr_add(y, *(ftr_array *)shared));
        ftr_array_free(y);
    }
    return NULL;
}

static void on_threads(void) {
    ftr_array x = make();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, work, &x) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ftr_array_free(x);
}

/* ---- Built-in ops, with no faulty form -----------------------------------------------------*/

static ftr_array normal(int64_t rows, int64_t columns) {
    ftr_array shape = ftr_array_from((int64_t[]){rows, columns}, FTR_I64, SIZES(2));
    return ftr_random_normal(shape, FTR_ATTRS(ftr_attr_int("seed", rows)));
}

static float descend(ftr_array weights, ftr_array x, ftr_array labels) {
    ftr_workspace_open();
    ftr_array logits = ftr_matmul(x, weights);
    ftr_array slope = ftr_sparse_softmax_cross_entropy_loss_with_logits_grad(labels, logits);
    ftr_array step = ftr_multiply(ftr_matmul(ftr_array_transpose(x, NULL), slope),
                                  ftr_array_scalar(FTR_F32, 0.01));
    EXPECT(ftr_op_run("subtract", (ftr_array[]){weights, step}, 2, &weights, 1, NULL) == FTR_OK);
    const float *mean = ftr_array_read(
        ftr_mean(ftr_sparse_softmax_cross_entropy_loss_with_logits(labels, logits), NULL));
    EXPECT(mean != NULL);
    float loss = *mean;
    ftr_workspace_close();
    return loss;
}

/* Odd sizes, so that vector loops end next to a red zone. */
static void train(const char *device) {
    EXPECT(ftr_device_use(device) == FTR_OK);
    ftr_workspace_open();
    ftr_array x = ftr_relu(normal(37, 13)), weights = normal(13, 3);
    ftr_array labels = ftr_argmax(normal(37, 3), FTR_ATTRS(ftr_attr_int("axes", 1)));
    float first = descend(weights, x, labels), last = first;
    for (int i = 0; i < 5; i++)
        last = descend(weights, x, labels);
    EXPECT(last < first);
    ftr_workspace_close();
    EXPECT(ftr_device_use("cpu") == FTR_OK);
}

static void training(void) {
    train("cpu");
    train("sim");
}

static const struct scenario scenarios[] = {
    SCENARIO(input),
    SCENARIO(output),
    SCENARIO(sim_input),
    SCENARIO(sim_output),
    SCENARIO(read_pointer),
    SCENARIO(write_pointer),
    SCENARIO(freed),
    SCENARIO(freed_read_pointer),
    SCENARIO(freed_and_replaced),
    SCENARIO(in_child),
    SCENARIO(on_threads),
    SCENARIO(training),
    {NULL, NULL},
};

static void add_op(const char *name, ftr_kernel kernel) {
    ftr_op op = {.name = name, .inputs = 1, .outputs = 1, .cpu = kernel, .sim = kernel};
    EXPECT(ftr_op_register(&op) == FTR_OK);
}

/* Valgrind is slow to start, and shows an error once for each stack. So one run takes several
 * scenarios, and each faulty one but the last gets a process of its own. */
int main(int argc, char **argv) {
    add_op("touch_input", touch_input);
    add_op("touch_output", touch_output);
    for (; argc >= 4; argc -= 3, argv += 3) {
        fprintf(stderr, "scenario: %s %s\n", argv[1], argv[3]);
        bool apart = argc > 4 && strcmp(argv[2], "faulty") == 0;
        pid_t child = apart ? fork() : 0;
        if (child) {
            status_of(child);
            continue;
        }
        argument = argv[3];
        read_plan();
        EXPECT(play(scenarios, 4, argv) == 0);
        if (apart)
            _exit(0);
    }
    return 0;
}
