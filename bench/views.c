/* Nanoseconds an element to fill a new square f32 matrix with a user's op, row by row and then
 * column by column, for each number of rows.
 *
 *     views ROWS... */
#include "measure.h"

#include <functrace.h>

static int64_t rows;
static int axis;

static ftr_status clear(const ftr_call *call) {
    float *out = call->out->data;
    for (int64_t i = 0; i < rows; i++)
        out[i * call->out->strides[1 - axis]] = 0;
    return FTR_OK;
}

static ftr_status as_supplied(const ftr_call *call) {
    return ftr_call_output(call, 0, FTR_F32, 2, call->out->shape);
}

static void fill_matrices(long repeats) {
    while (repeats--) {
        ftr_array matrix = ftr_array_new(FTR_F32, 2, (int64_t[]){rows, rows});
        for (int64_t i = 0; i < rows; i++) {
            ftr_array line = ftr_array_slice(matrix, axis, i, i + 1, 1);
            ftr_op_run("clear", NULL, 0, &line, 1, NULL);
            ftr_array_free(line);
        }
        ftr_array_free(matrix);
    }
}

int main(int argc, char **argv) {
    ftr_op op = {.name = "clear", .outputs = 1, .cpu = clear, .shape_rule = as_supplied};
    ftr_op_register(&op);
    for (axis = 0; axis < 2; axis++) {
        for (int i = 1; i < argc; i++) {
            rows = strtoll(argv[i], NULL, 10);
            printf("%f\n", time_each(fill_matrices, 0.1) / (double)(rows * rows));
        }
    }
    fputs(ftr_last_error(), stderr);
    return ftr_last_status() != FTR_OK;
}
