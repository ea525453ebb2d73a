/* A runtime with a pool of its own, which links only libfunctrace-hooks.
 *
 *     foreign_pool faulty|correct */
#include <functrace/hooks.h>
#include <string.h>

enum { LENGTH = 16, BLOCKS = 4 };

static double pool[BLOCKS][LENGTH];
static bool taken[BLOCKS], faulty;

static void give_back(ftr_hook_entry *entry) {
    taken[entry->client[0]] = false;
}

static ftr_hook_entry *vector_new(void) {
    uint64_t block = 0;
    while (block + 1 < BLOCKS && taken[block])
        block++;
    taken[block] = true;
    return ftr_hook_buffer_made(
        &(ftr_hook_array){.host = pool[block],
                          .bytes = sizeof pool[block],
                          .layout = ftr_hook_layout(FTR_F64, 1, &(int64_t){LENGTH}, NULL),
                          .release = give_back,
                          .client = {block}});
}

static ftr_status increment(ftr_hook_entry *x, ftr_hook_entry *y) {
    ftr_hook_operand operands[] = {{.entry = x, .data = x->host}, {.entry = y, .data = y->host}};
    ftr_hook_op op = {
        .name = ftr_hook_name("increment"), .inputs = 1, .outputs = 1, .operands = operands};
    ftr_status status = ftr_hook_op_begin(&op); /* @call */
    if (status != FTR_OK)
        return status;
    double *in = operands[0].data, *out = operands[1].data;
    for (int i = 0; i < LENGTH; i++)
        out[i] = faulty && i == 3 ? ++in[i] : in[i] + 1;
    return ftr_hook_op_end(true);
}

int main(int argc, char **argv) {
    faulty = argc > 1 && strcmp(argv[1], "faulty") == 0;
    ftr_hook_entry *x = vector_new();
    ftr_hook_entry *y = vector_new(); /* @lost */
    ftr_array id = x->array;
    ftr_status status = increment(x, y);
    ftr_hook_freed(id);
    ftr_hook_freed(faulty ? id : y->array); /* @again */
    return status != (faulty ? FTR_INPUT_MUTATED : FTR_OK) || taken[0] || taken[1] != faulty;
}
