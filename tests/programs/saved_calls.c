/* Calls to save and replay. The argument is the path of plugin_suspects. The scenarios with no
 * fault print the result of their last call. */
#include "kernels.h"

#include <dlfcn.h>
#include <math.h>
#include <sys/mman.h>

static ftr_array vector(int64_t count) {
    return counted(ftr_array_new(FTR_F32, SIZES(count)));
}

static ftr_array every(ftr_array base, int64_t start, int64_t step) {
    return ftr_array_slice(base, 0, start, step < 0 ? INT64_MIN : INT64_MAX, step);
}

static ftr_array run(const char *op, ftr_array in, ftr_array out, const ftr_attr *attrs) {
    ftr_op_run(op, &in, 1, &out, 1, attrs);
    return out;
}

static void show(ftr_array result) {
    EXPECT(ftr_array_print(result, stdout) == FTR_OK && ftr_last_status() == FTR_OK);
}

static void clamp(ftr_array x) {
    run("clamp", x, (ftr_array){0}, FTR_ATTRS(ftr_attr_real("most", 6.5)));
}

static void mutates(void) {
    clamp(ftr_array_label(every(vector(8), 1, 2), "odd \"ones\"\n"));
}

static void mutates_wrapped(void) {
    float data[] = {1, 99, 9, 99, 2};
    clamp(ftr_array_wrap_strided(&data[4], FTR_F32, SIZES(3), (int64_t[]){-2}));
}

static void mutates_constant(void) {
    ftr_array x = ftr_array_constant((float[]){1, 7, 2}, FTR_F32, SIZES(3));
    clamp(x);
    ftr_array_free(x);
}

static void overruns(void) {
    run("copy_first", vector(6), (ftr_array){0}, FTR_ATTRS(ftr_attr_int("count", 7)));
}

static void strays(void) {
    run("ignore_strides", vector(4), every(vector(9), 1, 2), NULL);
}

static void stops_short(void) {
    run("copy_first", vector(9), vector(9), FTR_ATTRS(ftr_attr_int("count", 6)));
}

static void reads_unwritten(void) {
    ftr_array x = ftr_array_new(FTR_F32, SIZES(100000));
    counted(ftr_array_slice(x, 0, 0, 70003, 1));
    counted(ftr_array_slice(x, 0, 70005, 70008, 1));
    ftr_sum(ftr_array_slice(x, 0, 70000, 70010, 1), NULL);
}

static void overlaps(void) {
    ftr_array x = ftr_array_reshape(vector(9), SIZES(3, 3));
    ftr_op_run("add", (ftr_array[]){x, ftr_array_transpose(x, NULL)}, 2, &x, 1, NULL);
}

static void wraps_overlap(void) {
    float data[6] = {0};
    run("exp", ftr_array_wrap(data, FTR_F32, SIZES(4)), ftr_array_wrap(data + 2, FTR_F32, SIZES(4)),
        NULL);
}

static void wrap_overlaps_buffer(void) {
    ftr_array x = vector(6);
    run("exp", ftr_array_slice(x, 0, 0, 4, 1),
        ftr_array_wrap((float *)ftr_array_write(x) + 2, FTR_F32, SIZES(4)), NULL);
}

static void makes_infinity(void) {
    ftr_array x = ftr_subtract(vector(5), ftr_array_scalar(FTR_F32, 4));
    x = ftr_cast(x, FTR_ATTRS(ftr_attr_dtype("dtype", FTR_BF16)));
    ftr_divide(ftr_array_scalar(FTR_BF16, 1), x);
}

static void crashes(void) {
    ftr_array x = vector(5);
    run("crash_at_three", x, x, NULL);
}

static void repeats(void) {
    for (volatile int i = 0; i < 5; i++) /* unrolled, it would be five sites */
        clamp(vector(7));
}

OWN_FRAME static void recurse(int depth) {
    clamp(vector(7));
    if (depth > 1)
        recurse(depth - 1);
    ftr_step();
}

static void many_sites(void) {
    recurse(40);
}

static void accumulates(void) {
    ftr_array x = ftr_exp(vector(12)), total = every(x, 11, -2);
    run("accumulate", every(x, 0, 2), total, NULL);
    show(run("accumulate", every(x, 0, 2), total, NULL));
}

static void echoes(void) {
    show(run("../\"echo\"\n\xff", ftr_array_label(vector(5), "\xfe"), (ftr_array){0},
             FTR_ATTRS(ftr_attr_int("int", -7), ftr_attr_real("real", -INFINITY),
                       ftr_attr_bool("bool", true), ftr_attr_ints("ints", SIZES(2, 3)),
                       ftr_attr_dtype("dtype", FTR_BF16))));
}

static void sums_a_batch(void) {
    ftr_array all = ftr_array_reshape(vector(1 << 20), SIZES(-1, 4));
    show(ftr_sum(ftr_array_slice(all, 0, 100000, 100003, 1), FTR_ATTRS(ftr_attr_int("axes", 0))));
}

static void wraps_around_a_hole(void) {
    enum { PAGE = 4096 };
    float *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int64_t stride = 2 * PAGE / sizeof *pages;
    pages[0] = 1, pages[1] = 99, pages[stride] = 2;
    EXPECT(mprotect(pages + stride / 2, PAGE, PROT_NONE) == 0);
    show(ftr_exp(ftr_array_wrap_strided(pages, FTR_F32, SIZES(2), &stride)));
}

static void is_empty(void) {
    show(ftr_add(ftr_array_wrap(NULL, FTR_F32, SIZES(0)), every(vector(3), 3, 1)));
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        SCENARIO(mutates),          SCENARIO(mutates_wrapped),
        SCENARIO(mutates_constant), SCENARIO(overruns),
        SCENARIO(strays),           SCENARIO(stops_short),
        SCENARIO(reads_unwritten),  SCENARIO(overlaps),
        SCENARIO(wraps_overlap),    SCENARIO(wrap_overlaps_buffer),
        SCENARIO(makes_infinity),   SCENARIO(crashes),
        SCENARIO(repeats),          SCENARIO(many_sites),
        SCENARIO(accumulates),      SCENARIO(echoes),
        SCENARIO(sums_a_batch),     SCENARIO(wraps_around_a_hole),
        SCENARIO(is_empty),         {0}};
    EXPECT(argc > 3 && dlopen(argv[3], RTLD_NOW));
    return play_on_device(scenarios, argc, argv);
}
