/* Calls that are refused: overlap, and memory-limit. */
#include "kernels.h"

static ftr_array square(void) {
    return counted(ftr_array_new(FTR_F32, SIZES(4, 4))); /* @made */
}

/* The correct twins give each op a copy. */
static ftr_array maybe_copy(ftr_array x) {
    return faulty ? x : ftr_abs(x);
}

static void into(const char *op, ftr_array x, ftr_array y, ftr_array out) {
    ftr_status status = ftr_op_run(op, (ftr_array[]){x, y}, 2, &out, 1, NULL); /* @call */
    EXPECT(status == (faulty ? FTR_OVERLAP : FTR_OK));
}

static void first_column(void) {
    ftr_array x = square();
    into("subtract", x, maybe_copy(ftr_array_slice(x, 1, 0, 1, 1)), x);
}

static void transposed(void) {
    ftr_array x = square();
    into("add", x, maybe_copy(ftr_array_transpose(x, NULL)), x);
}

static void product_into_its_input(void) {
    ftr_array x = square();
    into("matmul", maybe_copy(x), square(), x);
}

static void broadcast_output(void) {
    ftr_array row = ftr_array_slice(square(), 0, 0, 1, 1);
    into("add", square(), square(), maybe_copy(ftr_array_broadcast(row, SIZES(4, 4))));
}

static void interleaved(void) {
    ftr_array x = square(), even = ftr_array_slice(x, 1, 0, 4, 2);
    into("add", even, even,
         faulty ? ftr_array_slice(x, 1, 1, 3, 1) : ftr_array_slice(x, 1, 1, 4, 2));
}

static void two_wraps(void) {
    float memory[8] = {0};
    ftr_array x = ftr_array_wrap(memory + 4 - faulty, FTR_F32, SIZES(4));
    into("add", x, x, ftr_array_wrap(memory, FTR_F32, SIZES(4)));
}

static ftr_array kilobytes(int64_t count) {
    ftr_array x = ftr_array_new(FTR_U8, SIZES(count << 10)); /* @made */
    if (x.id)
        memset(ftr_array_write(x), 1, (size_t)count << 10);
    return x;
}

/* The arrays are 1 to 10 KiB, and as much again on a device. Then an op wants 10 more. */
static void growing(void) {
    ftr_array last = {0};
    for (int64_t size = 1; size <= 10; size++) {
        if (!faulty)
            ftr_array_free(last);
        last = kilobytes(size);
        EXPECT(ftr_op_run("abs", &last, 1, &last, 1, NULL) == FTR_OK);
    }
    ftr_array result = ftr_abs(ftr_array_label(last, "largest")); /* @call */
    EXPECT(faulty ? !result.id && ftr_last_status() == FTR_MEMORY_LIMIT : result.id != 0);
    puts(ftr_last_error());
}

static void counting_allocations(void) {
    for (int64_t size = 1; size <= 4; size++)
        printf("%d", kilobytes(size).id != 0);
}

static void more_than_there_is(void) {
    EXPECT(!kilobytes(faulty ? 1L << 40 : 1).id == faulty);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(first_column),
                                         SCENARIO(transposed),
                                         SCENARIO(product_into_its_input),
                                         SCENARIO(broadcast_output),
                                         SCENARIO(interleaved),
                                         SCENARIO(two_wraps),
                                         SCENARIO(growing),
                                         SCENARIO(counting_allocations),
                                         SCENARIO(more_than_there_is),
                                         {0}};
    return play_on_device(scenarios, argc, argv);
}
