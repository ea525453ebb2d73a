/* Training with an op of the user's own, and two bugs that let it run and learn all the same.
 *
 *     faulty DATA_FOLDER */
#include "network.h"

#include <math.h>
#include <unistd.h>

enum { BATCH = 32, STEPS = 40 };

/* Gives each image mean 0 and deviation 1. Centring "in place" saves a pass over the row, but
 * the row is a view of the data set, which every later reader then sees changed. */
static ftr_status standardize(const ftr_call *call) {
    int64_t pixels = call->in[0].shape[1];
    for (int64_t image = 0; image < call->in[0].shape[0]; image++) {
        float *x = (float *)call->in[0].data + image * pixels;
        float *y = (float *)call->out[0].data + image * pixels;
        float mean = 0, variance = 0;
        for (int64_t i = 0; i < pixels; i++)
            mean += x[i] / (float)pixels;
        for (int64_t i = 0; i < pixels; i++) {
            x[i] -= mean; /* the planted store */
            variance += x[i] * x[i] / (float)pixels;
        }
        for (int64_t i = 0; i < pixels; i++)
            y[i] = x[i] / sqrtf(variance);
    }
    return FTR_OK;
}

static void train_step(struct network *network, ftr_array images, ftr_array labels, int64_t start) {
    ftr_array batch = ftr_array_label(ftr_array_slice(images, 0, start, start + BATCH, 1), "batch");
    ftr_array truth = ftr_array_slice(labels, 0, start, start + BATCH, 1); /* the planted leak */
    ftr_array standard = {0};
    ftr_op_run("standardize", &batch, 1, &standard, 1, NULL);
    ftr_array_free(network_train(network, standard, ftr_array_label(truth, "truth"), 0.05));
    ftr_array_free(standard);
    ftr_array_free(batch);
}

int main(int argc, char **argv) {
    if (argc != 2 || chdir(argv[1]) != 0) {
        fprintf(stderr, "usage: %s DATA_FOLDER\n", argv[0]);
        return 2;
    }
    ftr_op op = {
        .name = "standardize", .inputs = 1, .outputs = 1, .cpu = standardize, .dense_only = true};
    ftr_op_register(&op);

    ftr_array raw = ftr_npy_load("digits-images.npy"), labels = ftr_npy_load("digits-labels.npy");
    ftr_array images = as_rows(raw, 16);
    if (!images.id || !labels.id) {
        fprintf(stderr, "%s: %s\n", argv[0], ftr_last_error());
        return 1;
    }
    struct network network;
    network_init(&network, 2, (int64_t[]){64, 32, 10});
    ftr_scope_push("train");
    for (int64_t step = 0; step < STEPS; step++) {
        train_step(&network, images, labels, step * BATCH);
        ftr_step();
    }
    ftr_scope_pop();
    printf("accuracy after %d steps: %.1f%%\n", STEPS,
           100 * network_accuracy(&network, images, labels));

    network_free(&network);
    ftr_array_free(images);
    ftr_array_free(labels);
    ftr_array_free(raw);
    return 0;
}
