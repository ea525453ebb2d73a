/* Correct programs that come close to a fault. Each must be clean, and pass its own checks. */
#include "kernels.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

static ftr_array vector(int64_t size) {
    return counted(ftr_array_new(FTR_F32, 1, &size));
}

static ftr_array part(ftr_array x, int64_t start, int64_t stop) {
    return ftr_array_slice(x, 0, start, stop, 1);
}

static void into(const char *op, ftr_array x, ftr_array out) {
    EXPECT(ftr_op_run(op, &x, 1, &out, 1, NULL) == FTR_OK);
}

static void on_another_thread(void *(*function)(void *argument), void *with) {
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, function, with) == 0 && pthread_join(thread, NULL) == 0);
}

static void rows_with_a_hole_between(void) {
    char *pages = mmap(NULL, 3 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(mprotect(pages + 4096, 4096, PROT_NONE) == 0);
    ftr_array rows = ftr_array_wrap_strided(pages, FTR_F32, SIZES(2, 1024), (int64_t[]){2048, 1});
    into("negative", ftr_array_broadcast(vector(1024), SIZES(2, 1024)), rows);
}

static ftr_status clear_both(const ftr_call *call) {
    for (const ftr_operand *out = call->out; out < call->out + 2; out++)
        for (int64_t i = 0; i < out->count; i++)
            ((float *)out->data)[i * out->strides[0]] = 0;
    return FTR_OK;
}

static void real_and_imaginary_parts(void) {
    float pairs[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    add_suspect((ftr_op){.inputs = 1, .outputs = 2, .cpu = clear_both});
    ftr_array x = vector(4), out[2];
    for (int i = 0; i < 2; i++)
        out[i] = ftr_array_slice(ftr_array_wrap(pairs, FTR_F32, SIZES(8)), 0, i, 8, 2);
    EXPECT(ftr_op_run("suspect", &x, 1, out, 2, NULL) == FTR_OK);
}

static void a_wrapped_read_pointer(void) {
    ftr_array x = vector(4);
    into("negative", ftr_array_wrap((void *)floats_of(x), FTR_F32, SIZES(4)), x);
    EXPECT(floats_of(x)[3] == -4);
}

static ftr_status negate_on_the_other_side(const ftr_call *call) {
    EXPECT(ftr_device_use(call->device == FTR_CPU ? "sim" : "cpu") == FTR_OK);
    into("negative", call->in->array, call->out->array);
    return FTR_OK;
}

static void an_inner_op_on_the_other_side(void) {
    add_suspect((ftr_op){.inputs = 1, .outputs = 1, .cpu = negate_on_the_other_side});
    EXPECT(floats_of(run_suspect(vector(4), (ftr_array){0}, FTR_OK))[3] == -4);
}

static pthread_barrier_t turn;

static ftr_status clear_after_a_turn(const ftr_call *call) {
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    memset(call->out->data, 0, (size_t)call->out->count * sizeof(float));
    return FTR_OK;
}

static void *clear_the_first_half(void *out) {
    ftr_array half = part(*(ftr_array *)out, 0, 4);
    into("slow", half, half);
    ftr_array_free(half);
    return NULL;
}

static ftr_status share_with_a_worker(const ftr_call *call) {
    pthread_t worker;
    ftr_array out = call->out->array;
    pthread_create(&worker, NULL, clear_the_first_half, &out);
    pthread_barrier_wait(&turn);
    memset((float *)call->out->data + 4, 0, 4 * sizeof(float));
    pthread_barrier_wait(&turn);
    return pthread_join(worker, NULL) ? FTR_OP_FAILED : FTR_OK;
}

static void a_kernel_and_its_worker_side_by_side(void) {
    pthread_barrier_init(&turn, NULL, 2);
    ftr_op_register(&(ftr_op){
        .name = "slow", .inputs = 1, .outputs = 1, .cpu = clear_after_a_turn, .in_place = true});
    add_suspect(
        (ftr_op){.inputs = 1, .outputs = 1, .cpu = share_with_a_worker, .has_workers = true});
    run_suspect(vector(8), vector(8), FTR_OK);
}

static void *negate_the_end(void *table) {
    ftr_array end = part(*(ftr_array *)table, 4, 8);
    into("negative", end, end);
    ftr_array_free(end);
    return NULL;
}

static ftr_status read_the_start(const ftr_call *call) {
    ftr_array table = call->in->array;
    on_another_thread(negate_the_end, &table);
    return *(const float *)call->in->data == 1 ? FTR_OK : FTR_OP_FAILED;
}

static void *do_nothing(void *unused) {
    return unused;
}

static void a_table_written_where_it_is_not_read(void) {
    add_suspect((ftr_op){.inputs = 1, .cpu = read_the_start, .partial_inputs = 1});
    ftr_array table = vector(8);
    on_another_thread(do_nothing, NULL);
    EXPECT(ftr_op_run("suspect", &table, 1, NULL, 0, NULL) == FTR_OK);
}

static void an_unwritten_input_and_no_result(void) {
    ftr_array sum = ftr_add(ftr_array_new(FTR_F32, SIZES(3)), ftr_array_new(FTR_F32, SIZES(0, 3)));
    EXPECT(sum.id && ftr_last_status() == FTR_OK);
}

static ftr_status write_bytes_and_fail(const ftr_call *call) {
    for (int64_t i = 0; i < call->out->count; i++)
        ((uint8_t *)call->out->data)[i] = (uint8_t)(i / 8);
    return FTR_OP_FAILED;
}

static void what_a_failed_kernel_wrote(void) {
    add_suspect(
        (ftr_op){.inputs = 1, .outputs = 1, .cpu = write_bytes_and_fail, .dtypes = FTR_INTEGERS});
    static uint8_t in[2048], out[2048];
    ftr_array x = ftr_array_wrap(in, FTR_U8, SIZES(2048)),
              y = ftr_array_wrap(out, FTR_U8, SIZES(2048));
    EXPECT(ftr_op_run("suspect", &x, 1, &y, 1, NULL) == FTR_OP_FAILED);
    for (int i = 0; i < 2048; i++)
        EXPECT(out[i] == i / 8);
}

static void *read_with_signals_blocked(void *half) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (int i = 0; i < 20000; i++)
        ftr_array_free(ftr_abs(*(ftr_array *)half));
    return NULL;
}

static void one_half_on_each_side(void) {
    ftr_array x = vector(64), left = part(x, 0, 32), right = part(x, 32, 64);
    pthread_t reader;
    floats_of(x);
    pthread_create(&reader, NULL, read_with_signals_blocked, &left);
    EXPECT(ftr_device_use("sim") == FTR_OK);
    while (pthread_tryjoin_np(reader, NULL) != 0)
        into("negative", right, right);
}

static int count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    int count = 0;
    for (int letter; maps && (letter = getc(maps)) != EOF;)
        count += letter == '\n';
    EXPECT(maps && fclose(maps) == 0);
    return count;
}

/* Linux allows a process 65,530 mappings by default. */
static void many_arrays_on_a_device(void) {
    EXPECT(ftr_device_use("sim") == FTR_OK);
    for (int i = 0; i < 6000; i++) {
        ftr_array x = vector(4100);
        floats_of(x);
        into("negative", x, x);
    }
    EXPECT(count_mappings() < 16000);
}

static char *hosts_page;

static void handle_with_much_stack(int number) {
    volatile char room[1 << 20];
    for (size_t i = 0; i < sizeof room; i += 1000)
        room[i] = (char)number;
    mprotect(hosts_page, 4096, PROT_READ | PROT_WRITE);
}

static void a_handler_that_expects_the_threads_stack(void) {
    hosts_page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handle_with_much_stack}, NULL);
    floats_of(vector(1));
    *(volatile char *)hosts_page = 1;
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(rows_with_a_hole_between),
                                         SCENARIO(real_and_imaginary_parts),
                                         SCENARIO(a_wrapped_read_pointer),
                                         SCENARIO(an_inner_op_on_the_other_side),
                                         SCENARIO(a_kernel_and_its_worker_side_by_side),
                                         SCENARIO(a_table_written_where_it_is_not_read),
                                         SCENARIO(an_unwritten_input_and_no_result),
                                         SCENARIO(what_a_failed_kernel_wrote),
                                         SCENARIO(one_half_on_each_side),
                                         SCENARIO(many_arrays_on_a_device),
                                         SCENARIO(a_handler_that_expects_the_threads_stack),
                                         {0}};
    return play_on_device(scenarios, argc, argv);
}
