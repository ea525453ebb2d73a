/* race. In each scenario a second thread acts while the suspect's kernel waits for it. */
#include "kernels.h"

#include <pthread.h>

static ftr_array whole, in, out;
static void (*meanwhile)(void);
static pthread_t thread;

static ftr_array part(int64_t start, int64_t stop, int64_t step) {
    return ftr_array_slice(whole, 0, start, stop, step);
}

static void *act(void *unused) {
    ftr_workspace_open();
    meanwhile();
    ftr_workspace_close();
    return unused;
}

static bool has_a_finding(void) {
    char text[1 << 16];
    FILE *file = tmpfile();
    EXPECT(file && ftr_report_now(fileno(file), "json") == FTR_OK && fseek(file, 0, SEEK_SET) == 0);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return strstr(text, "\"race\"");
}

/* On a device the other thread waits for this op, once it has raised its finding. */
static ftr_status copy_slowly(const ftr_call *call) {
    pthread_create(&thread, NULL, act, NULL);
    if (call->device == FTR_CPU)
        pthread_join(thread, NULL);
    while (call->device != FTR_CPU && faulty && !has_a_finding())
        continue;
    for (int64_t i = 0; i < call->in->count; i++)
        ((float *)call->out->data)[i * call->out->strides[0]] =
            ((const float *)call->in->data)[i * call->in->strides[0]];
    return FTR_OK;
}

/* The suspect copies elements 0, 2, 4 and 6 of a buffer to 8 to 11. */
static void race_with(void (*action)(void), bool has_workers) {
    add_suspect(
        (ftr_op){.inputs = 1, .outputs = 1, .cpu = copy_slowly, .has_workers = has_workers});
    whole = counted(ftr_array_new(FTR_F32, SIZES(16))); /* @made */
    meanwhile = action;
    run_suspect(in = part(0, 8, 2), out = part(8, 12, 1), FTR_RACE);
    if (getenv("DEVICE"))
        pthread_join(thread, NULL);
    EXPECT(floats_of(out)[0] == 1);
}

static void free_it(void) {
    EXPECT(ftr_array_free(faulty ? in : whole) == if_faulty(FTR_RACE)); /* @second */
}

static void freeing(void) {
    race_with(free_it, false);
}

static void store_to_it(void) {
    *(float *)ftr_array_write(faulty ? part(3, 8, 1) : part(1, 8, 2)) = -1; /* @second */
    EXPECT(ftr_last_status() == if_faulty(FTR_RACE));
}

static void write_pointer(void) {
    race_with(store_to_it, false);
}

static void load_from_it(void) {
    EXPECT(ftr_array_read(faulty ? out : in) != NULL); /* @second */
    EXPECT(ftr_last_status() == if_faulty(FTR_RACE));
}

static void read_pointer(void) {
    race_with(load_from_it, false);
}

static void negate(ftr_array from, ftr_array to) {
    EXPECT(ftr_op_run("negative", &from, 1, &to, 1, NULL) == if_faulty(FTR_RACE)); /* @second */
}

static void write_its_input(void) {
    negate(part(12, 14, 1), faulty ? part(3, 5, 1) : part(3, 6, 2));
}

static void op_that_writes(void) {
    race_with(write_its_input, false);
}

static void read_its_output(void) {
    negate(faulty ? part(7, 11, 1) : in, part(12, 16, 1));
}

static void op_that_reads(void) {
    race_with(read_its_output, false);
}

static void write_its_output(void) {
    negate(in, out);
}

static void kernel_with_workers(void) {
    race_with(write_its_output, !faulty);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(freeing),
                                         SCENARIO(write_pointer),
                                         SCENARIO(read_pointer),
                                         SCENARIO(op_that_writes),
                                         SCENARIO(op_that_reads),
                                         SCENARIO(kernel_with_workers),
                                         {0}};
    return play_on_device(scenarios, argc, argv);
}
