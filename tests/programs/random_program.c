/* random_program SEED [FAULT]: runs the correct program that the seed gives, with the fault between
 * two of its steps, and prints a checksum of its results. */
#include "random/faults.h"

enum { STEPS = 30 };

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    setvbuf(stdout, NULL, _IOLBF, 0); /* a fault may end the process */
    random_state = strtoull(argv[1], NULL, 10) * 0x9E3779B97F4A7C15U;
    register_correct_ops();
    /* Some checks are stricter in a process that has had no thread or device. */
    bool has_threads = below(3), has_sim = below(3);
    int64_t faulty_step = below(STEPS);
    for (int step = 0; step < STEPS; step++) {
        SUCCEED(ftr_workspace_open());
        use_device(has_sim && below(2));
        if (argc > 2 && step == faulty_step)
            plant(argv[2]);
        else
            steps[below(COUNT(steps) - !has_threads)]();
        SUCCEED(ftr_workspace_close());
    }
    for (struct pooled *x = pool; x < pool + POOL; x++) {
        if (x->array.id)
            add_to_checksum(reading(x->array));
        SUCCEED(ftr_array_free(x->array));
    }
    printf("checksum %" PRIu64 "\n", checksum);
    return 0;
}
