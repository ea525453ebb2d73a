/* crash. */
#include "kernels.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

static ftr_array vector(void) {
    return counted(ftr_array_new(FTR_F32, SIZES(8)));
}

static void (*mishap)(const ftr_call *call);

static ftr_status clear_then_slip(const ftr_call *call) {
    memset(call->out->data, 0, (size_t)call->out->count * sizeof(float));
    mishap(call);
    return FTR_OK;
}

static void in_a_kernel(void (*what)(const ftr_call *call)) {
    mishap = what;
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = clear_then_slip});
    ftr_array x = vector();
    run_suspect(x, ftr_array_label(vector(), "last"), FTR_OK);
}

static void store_on_and_on(const ftr_call *call) {
    volatile float *out = call->out->data;
    for (int64_t i = 0; faulty || i < call->out->count; i++)
        out[i] = 1; /* @slip */
}

static void runaway_loop(void) {
    in_a_kernel(store_on_and_on);
}

/* NOLINTBEGIN(clang-analyzer-core.*): these are the faults */
static void *store_to(void *address) {
    *(volatile float *)address = 1; /* @slip */
    return NULL;
}

static void use_a_worker(const ftr_call *call) {
    pthread_t worker;
    pthread_create(&worker, NULL, store_to, faulty ? NULL : call->out->data);
    pthread_join(worker, NULL);
}

static void on_a_worker(void) {
    in_a_kernel(use_a_worker);
}

static void divide(const ftr_call *call) {
    volatile int divisor = !faulty;
    *(int *)call->out->data = (int)call->in->count / divisor; /* @slip */
}

/* NOLINTEND(clang-analyzer-core.*) */

static void division(void) {
    in_a_kernel(divide);
}

static void give_up(const ftr_call *call) {
    if (faulty || !call)
        abort(); /* @slip */
}

static void aborting(void) {
    in_a_kernel(give_up);
}

static void abort_outside_ops(void) {
    vector();
    abort();
}

static void say_goodbye(int number) {
    ftr_array_free(vector());
    exit(number);
}

static void handler_that_exits(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = say_goodbye}, NULL);
    in_a_kernel(store_on_and_on);
}

static void outside_ops(void) {
    float *data = ftr_array_write(vector());
    store_to(faulty ? NULL : data);
}

/* Past the end of an empty file. The store is a built-in op's. */
static void truncated_mapping(void) {
    FILE *file = tmpfile();
    EXPECT(file && (faulty || (fwrite((char[32]){0}, 32, 1, file) == 1 && fflush(file) == 0)));
    void *memory = mmap(NULL, 32, PROT_READ, MAP_SHARED, fileno(file), 0);
    ftr_abs(ftr_array_label(ftr_array_wrap(memory, FTR_I32, SIZES(8)), "mapped")); /* @call */
    fclose(file);
}

OWN_FRAME static int descend(int depth) {
    volatile char room[4000];
    room[0] = 0;
    return depth ? descend(depth - 1) + room[0] : 0;
}

static void recurse(const ftr_call *call) {
    descend(faulty ? 1 << 30 : (int)call->in->count);
}

static void stack_overflow(void) {
    in_a_kernel(recurse);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(runaway_loop),      SCENARIO(on_a_worker),
                                         SCENARIO(division),          SCENARIO(aborting),
                                         SCENARIO(abort_outside_ops), SCENARIO(handler_that_exits),
                                         SCENARIO(outside_ops),       SCENARIO(truncated_mapping),
                                         SCENARIO(stack_overflow),    {0}};
    return play_on_device(scenarios, argc, argv);
}
