/* A plugin that may leak. */
#include <functrace.h>

ftr_array plugin_run(ftr_array x, bool faulty) {
    ftr_array square = ftr_multiply(x, x); /* @plugin_made */
    ftr_array y = ftr_add(square, x);
    if (!faulty)
        ftr_array_free(square);
    return y;
}
