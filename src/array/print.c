#include "array/array.h"
#include "formulas/text.h"

#include <errno.h>

enum { FULL_LIMIT = 1000, EDGE_ITEMS = 3 };

struct printer {
    const ftr_operand *array;
    FILE *stream; /* NULL while measuring */
    int width;
    int budget; /* elements left to show, for arrays with very many short axes */
};

static void emit(const struct printer *printer, const char *text, int width) {
    if (printer->stream)
        fprintf(printer->stream, "%*s", width, text);
}

static void print_axis(struct printer *printer, int axis, const char *at) {
    const ftr_operand *array = printer->array;
    if (axis == array->rank) {
        char text[ELEMENT_TEXT_SIZE];
        int length = (int)strlen(element_text(text, array->dtype, at));
        printer->width = length > printer->width ? length : printer->width;
        printer->budget--;
        emit(printer, text, printer->width);
        return;
    }
    int64_t size = array->shape[axis];
    bool abridged = array->count > FULL_LIMIT && size > 2 * (int64_t)EDGE_ITEMS;
    emit(printer, "[", 0);
    for (int64_t i = 0; i < size; i++) {
        if (i > 0) {
            emit(printer,
                 axis + 1 == array->rank   ? ","
                 : axis + 2 == array->rank ? ",\n"
                                           : ",\n\n",
                 0);
            emit(printer, "", axis + 1 == array->rank ? 1 : axis + 1);
        }
        if (printer->budget == 0 || (abridged && i == EDGE_ITEMS)) {
            emit(printer, "...", 0);
            i = printer->budget ? size - EDGE_ITEMS - 1 : size;
        } else {
            print_axis(printer, axis + 1, at + i * array->strides[axis] * dtype_size(array->dtype));
        }
    }
    emit(printer, "]", 0);
}

ftr_status ftr_array_print(ftr_array array, FILE *stream) {
    if (!stream)
        return ftr_fail(FTR_INVALID_ARGUMENT, "ftr_array_print: the stream is NULL");
    ftr_operand operand;
    ftr_hook_entry *entry = array_pin_on_host(array, &operand);
    if (!entry)
        return pin_status();
    flockfile(stream);
    fprintf(stream, "%s%s\n", dtype_name(operand.dtype), SHAPE_TEXT(operand.rank, operand.shape));
    struct printer printer = {.array = &operand};
    for (int pass = 0; pass < 2 && operand.count; pass++) {
        printer.stream = pass ? stream : NULL;
        printer.budget = FULL_LIMIT;
        print_axis(&printer, 0, operand.data);
    }
    bool failed = fputs(operand.count ? "\n" : "[]\n", stream) < 0 || ferror(stream);
    funlockfile(stream);
    ftr_hook_unpin(entry);
    return failed ? ftr_fail(FTR_IO_ERROR, "ftr_array_print: %s", strerror(errno)) : FTR_OK;
}
