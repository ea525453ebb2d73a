/* input-mutated. */
#include "scenario.h"

#include <cblas.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

/* Where the kernels store: an input if faulty, else their output. */
static float *target(const ftr_call *call, int input) {
    return faulty ? call->in[input].data : call->out[0].data;
}

static ftr_array apply(const char *name, const ftr_array *in, int count) {
    ftr_array out = {0};
    ftr_status status = ftr_op_run(name, in, count, &out, 1, NULL); /* @call */
    EXPECT(out.id != 0);
    EXPECT(status == (faulty && !getenv("QUIET") ? FTR_INPUT_MUTATED : FTR_OK));
    return out;
}

static void add_op(ftr_kernel kernel, int inputs) {
    ftr_op op = {
        .name = "suspect", .inputs = inputs, .outputs = 1, .partial_outputs = 1, .cpu = kernel};
    EXPECT(ftr_op_register(&op) == FTR_OK);
}

static void run_once(ftr_kernel kernel, ftr_array x) {
    add_op(kernel, 1);
    apply("suspect", &x, 1);
}

static int64_t size_argument(void) {
    return *argument ? strtoll(argument, NULL, 10) : 4;
}

static ftr_array matrix(void) {
    return counted(ftr_array_new(FTR_F32, SIZES(size_argument(), 8))); /* @made */
}

static ftr_status store_one(const ftr_call *call) {
    const int64_t *strides = (faulty ? call->in : call->out)->strides;
    target(call, 0)[strides[0] + 2 * strides[1]] = -5; /* @store_one */
    return FTR_OK;
}

static void one_element(void) {
    ftr_array x = matrix();
    add_op(store_one, 1);
    for (int i = 0; i < 3; i++) {
        apply("suspect", &x, 1);
        ftr_step();
    }
    EXPECT(((const float *)ftr_array_read(x))[10] == (faulty ? -5 : 11));
}

static void strided_view(void) {
    run_once(store_one, ftr_array_transpose(ftr_array_slice(matrix(), 1, 7, 0, -2), NULL));
}

static void constant(void) {
    run_once(store_one, ftr_array_constant(ftr_array_read(matrix()), FTR_F32, SIZES(4, 8)));
}

static ftr_status store_and_restore(const ftr_call *call) {
    volatile float *x = target(call, 0), saved = *(const float *)call->in[0].data;
    *x = 0; /* @restored */
    *x = saved;
    return FTR_OK;
}

static void put_back(void) {
    run_once(store_and_restore, matrix());
}

static ftr_status store_to_both(const ftr_call *call) {
    *(volatile float *)(target(call, 0) + 1) = -1; /* @first */
    *(volatile float *)(target(call, 1) + 2) = -2; /* @second */
    return FTR_OK;
}

static void two_inputs(void) {
    add_op(store_to_both, 2);
    apply("suspect", (ftr_array[]){matrix(), matrix()}, 2);
}

static void two_views(void) {
    ftr_array x = matrix();
    add_op(store_to_both, 2);
    apply("suspect", (ftr_array[]){ftr_array_slice(x, 0, 0, 2, 1), ftr_array_slice(x, 0, 2, 4, 1)},
          2);
}

static ftr_status store_to_all(const ftr_call *call) {
    for (int i = 0; i < call->in_count; i++)
        *(volatile float *)target(call, i) = -1;
    return FTR_OK;
}

static void six_inputs(void) {
    add_op(store_to_all, 6);
    apply("suspect", (ftr_array[]){matrix(), matrix(), matrix(), matrix(), matrix(), matrix()}, 6);
}

static void *store_on_worker(void *at) {
    *(float *)at = -5; /* @worker */
    return NULL;
}

static ftr_status use_workers(const ftr_call *call) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, store_on_worker, target(call, 0) + i);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    return FTR_OK;
}

static void worker_threads(void) {
    run_once(use_workers, matrix());
}

static ftr_status use_openmp(const ftr_call *call) {
    float *x = target(call, 0);
#pragma omp parallel for num_threads(4)
    for (int64_t i = 0; i < call->in[0].count; i++)
        x[i] = -5; /* @openmp */
    return FTR_OK;
}

static void openmp(void) {
    run_once(use_openmp, matrix());
}

static ftr_status use_blas(const ftr_call *call) {
    memcpy(call->out[0].data, call->in[0].data, (size_t)call->in[0].count * sizeof(float));
    cblas_sscal((int)call->in[0].count, 2, target(call, 0), 1); /* @blas */
    return FTR_OK;
}

static void inside_blas(void) {
    run_once(use_blas, matrix());
}

static ftr_status use_memset(const ftr_call *call) {
    memset(target(call, 0), 0, (size_t)call->in[0].count * sizeof(float)); /* @memset */
    return FTR_OK;
}

static void inside_libc(void) {
    run_once(use_memset, matrix());
}

static void wrapped(void) {
    float *memory = calloc((size_t)size_argument(), 8 * sizeof(float));
    memory[0] = NAN;
    run_once(store_one, ftr_array_wrap(memory, FTR_F32, SIZES(size_argument(), 8)));
    free(memory);
}

static ftr_status flip_zero(const ftr_call *call) {
    *target(call, 0) = -0.0F;
    return FTR_OK;
}

static void negative_zero(void) {
    run_once(flip_zero, ftr_array_wrap(&(float){0}, FTR_F32, 0, NULL));
}

static void on_sim(void) {
    ftr_op op = {.name = "suspect",
                 .inputs = 1,
                 .outputs = 1,
                 .partial_outputs = 1,
                 .cpu = flip_zero,
                 .sim = store_one};
    EXPECT(ftr_op_register(&op) == FTR_OK && ftr_device_use("sim") == FTR_OK);
    ftr_array x = ftr_abs(matrix());
    apply("suspect", &x, 1);
}

static float *kept;

/* When correct, it stores between the elements of its strided input. */
static ftr_status use_kept_pointer(const ftr_call *call) {
    (void)call;
    kept[faulty ? 2 : 3] = -5;
    return FTR_OK;
}

static void kept_pointer(void) {
    ftr_array x = matrix();
    kept = ftr_array_write(x);
    run_once(use_kept_pointer, ftr_array_slice(x, 1, 0, 8, 2));
}

static ftr_status use_inner_op(const ftr_call *call) {
    ftr_array out = faulty ? call->in[0].array : call->out[0].array;
    EXPECT(ftr_op_run("negative", &call->in[0].array, 1, &out, 1, NULL) == FTR_OK); /* @inner */
    return FTR_OK;
}

static void through_an_inner_op(void) {
    run_once(use_inner_op, matrix());
}

static ftr_status call_suspect(const ftr_call *call) {
    ftr_array_free(apply("suspect", &call->in[0].array, 1));
    return FTR_OK;
}

static void inside_an_innocent_op(void) {
    ftr_op op = {
        .name = "innocent", .inputs = 1, .outputs = 1, .partial_outputs = 1, .cpu = call_suspect};
    EXPECT(ftr_op_register(&op) == FTR_OK);
    add_op(store_one, 1);
    ftr_array x = matrix();
    apply("innocent", &x, 1);
}

static void read_pointer(void) {
    ftr_array x = matrix();
    for (int i = 0; i < 2; i++) {
        volatile float *data = faulty ? (float *)ftr_array_read(x) : ftr_array_write(x);
        data[9] = -5; /* @read_pointer */
    }
    EXPECT(((const float *)ftr_array_read(x))[9] == -5);
}

static ftr_status only_read(const ftr_call *call) {
    for (int i = 0; i < 200; i++)
        *(volatile float *)call->out[0].data = *(volatile const float *)call->in[0].data;
    return FTR_OK;
}

static void *keep_calling(void *input) {
    for (int i = 0; i < 20000; i++) {
        ftr_array out = {0};
        *(float *)ftr_array_write(*(ftr_array *)input) = (float)i;
        EXPECT(ftr_op_run("innocent", input, 1, &out, 1, NULL) == FTR_OK);
        ftr_array_free(out);
    }
    return NULL;
}

/* The innocent threads' inputs share a page with the one that traps. */
static void beside_innocent_threads(void) {
    ftr_op op = {
        .name = "innocent", .inputs = 1, .outputs = 1, .partial_outputs = 1, .cpu = only_read};
    EXPECT(ftr_op_register(&op) == FTR_OK);
    add_op(store_one, 1);
    ftr_array inputs[3] = {matrix(), matrix(), matrix()};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, keep_calling, &inputs[i]);
    for (int i = 0; i < 500; i++)
        ftr_array_free(apply("suspect", &inputs[2], 1));
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static pthread_barrier_t both_inside;
static ftr_array shared_input;

static ftr_status wait_out_the_store(const ftr_call *call) {
    pthread_barrier_wait(&both_inside);
    pthread_barrier_wait(&both_inside);
    return only_read(call);
}

static void *run_bystander(void *unused) {
    ftr_array out = {0};
    ftr_op_run("innocent", &shared_input, 1, &out, 1, NULL);
    ftr_array_free(out);
    pthread_barrier_wait(&both_inside);
    return unused;
}

/* The innocent op begins before the store and ends after it, but before this one. */
static ftr_status store_from_a_worker(const ftr_call *call) {
    pthread_t worker;
    pthread_barrier_wait(&both_inside);
    pthread_create(&worker, NULL, store_on_worker, target(call, 0));
    pthread_join(worker, NULL);
    pthread_barrier_wait(&both_inside);
    pthread_barrier_wait(&both_inside);
    return FTR_OK;
}

static void sharing_an_input(void) {
    ftr_op op = {.name = "innocent",
                 .inputs = 1,
                 .outputs = 1,
                 .partial_outputs = 1,
                 .cpu = wait_out_the_store};
    EXPECT(ftr_op_register(&op) == FTR_OK);
    float memory = 1;
    shared_input = *argument ? ftr_array_wrap(&memory, FTR_F32, 0, NULL) : matrix();
    pthread_t thread;
    pthread_barrier_init(&both_inside, NULL, 2);
    pthread_create(&thread, NULL, run_bystander, NULL);
    run_once(store_from_a_worker, shared_input);
    pthread_join(thread, NULL);
}

static ftr_array other_half;

static ftr_status store_then_call(const ftr_call *call) {
    store_one(call);
    ftr_array_free(apply("suspect", &other_half, 1));
    return FTR_OK;
}

static void two_ops_on_two_halves(void) {
    float memory[4][8] = {{0}};
    ftr_array whole = ftr_array_wrap(memory, FTR_F32, SIZES(4, 8));
    ftr_op op = {
        .name = "outer", .inputs = 1, .outputs = 1, .partial_outputs = 1, .cpu = store_then_call};
    EXPECT(ftr_op_register(&op) == FTR_OK);
    add_op(store_one, 1);
    other_half = ftr_array_slice(whole, 0, 2, 4, 1);
    apply("outer", (ftr_array[]){ftr_array_slice(whole, 0, 0, 2, 1)}, 1);
}

/* The scratch array is too large to be kept for reuse, so freeing it unmaps it. */
static ftr_status store_to_scratch_and_fail(const ftr_call *call) {
    ftr_array scratch = ftr_array_new(FTR_F32, SIZES(70000000));
    volatile float *data = faulty ? (float *)ftr_array_read(scratch) : ftr_array_write(scratch);
    *data = -5; /* @scratch */
    ftr_array_free(scratch);
    return faulty ? FTR_OP_FAILED : only_read(call);
}

static void freed_inside_the_op(void) {
    run_once(store_to_scratch_and_fail, matrix());
}

static ftr_status store_and_die(const ftr_call *call) {
    store_one(call);
    return raise(SIGKILL) ? FTR_OP_FAILED : FTR_OK;
}

static void killed_in_the_op(void) {
    run_once(store_and_die, matrix());
}

static char *hosts_page;

static void hosts_handler(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    if (info->si_addr != hosts_page || mprotect(hosts_page, 4096, PROT_READ | PROT_WRITE) != 0)
        _exit(1);
}

static void with_the_hosts_handler(void) {
    static char small_stack[16 << 10];
    sigaltstack(&(stack_t){.ss_sp = small_stack, .ss_size = sizeof small_stack}, NULL);
    struct sigaction action = {.sa_sigaction = hosts_handler, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &action, NULL);
    hosts_page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run_once(store_one, matrix());
    *(volatile char *)hosts_page = 1;
}

static void wild_store(void) {
    matrix();
    *(volatile char *)mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(one_element),
                                         SCENARIO(strided_view),
                                         SCENARIO(constant),
                                         SCENARIO(put_back),
                                         SCENARIO(two_inputs),
                                         SCENARIO(two_views),
                                         SCENARIO(six_inputs),
                                         SCENARIO(worker_threads),
                                         SCENARIO(openmp),
                                         SCENARIO(inside_blas),
                                         SCENARIO(inside_libc),
                                         SCENARIO(wrapped),
                                         SCENARIO(negative_zero),
                                         SCENARIO(on_sim),
                                         SCENARIO(kept_pointer),
                                         SCENARIO(through_an_inner_op),
                                         SCENARIO(inside_an_innocent_op),
                                         SCENARIO(read_pointer),
                                         SCENARIO(beside_innocent_threads),
                                         SCENARIO(sharing_an_input),
                                         SCENARIO(two_ops_on_two_halves),
                                         SCENARIO(freed_inside_the_op),
                                         SCENARIO(killed_in_the_op),
                                         SCENARIO(with_the_hosts_handler),
                                         SCENARIO(wild_store),
                                         {0}};
    /* The host's handler must be there before the tracer starts. */
    bool starts_itself = argc > 1 && strcmp(argv[1], "with_the_hosts_handler") == 0;
    if (starts_itself && ftr_option_set("checks", "-leak") != FTR_OK)
        return 2;
    if (!starts_itself)
        ftr_workspace_open();
    for (int i = 0; i < 600 && !starts_itself; i++) /* the first small arrays get a page each */
        ftr_array_new(FTR_F32, SIZES(1));
    int status = play(scenarios, argc, argv);
    ftr_workspace_close();
    return status;
}
