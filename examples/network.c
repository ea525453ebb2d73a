#include "network.h"

#include <math.h>
#include <stdlib.h>

static ftr_array normal(int rank, const int64_t *sizes, double stddev, int seed) {
    ftr_array shape = ftr_array_from(sizes, FTR_I64, 1, (int64_t[]){rank});
    return ftr_random_normal(
        shape, FTR_ATTRS(ftr_attr_real("stddev", stddev), ftr_attr_int("seed", seed)));
}

void network_init(struct network *network, int layers, const int64_t *widths) {
    network->layers = layers;
    ftr_workspace_open();
    for (int i = 0; i < layers; i++) {
        ftr_array weights = normal(2, &widths[i], sqrt(2.0 / (double)widths[i]), i);
        ftr_array biases = normal(1, &widths[i + 1], 0, i);
        network->weights[i] = ftr_workspace_keep(ftr_array_label(weights, "weights"));
        network->biases[i] = ftr_workspace_keep(ftr_array_label(biases, "biases"));
    }
    ftr_workspace_close();
}

void network_free(struct network *network) {
    for (int i = 0; i < network->layers; i++) {
        ftr_array_free(network->weights[i]);
        ftr_array_free(network->biases[i]);
    }
}

/* Fills in each layer's input, and returns the logits. */
static ftr_array forward(const struct network *network, ftr_array x, ftr_array *inputs) {
    ftr_scope_push("forward");
    for (int i = 0; i < network->layers; i++) {
        inputs[i] = x;
        x = ftr_matmul(x, network->weights[i]);
        ftr_op_run("add", (ftr_array[]){x, network->biases[i]}, 2, &x, 1, NULL);
        if (i + 1 < network->layers)
            ftr_op_run("relu", &x, 1, &x, 1, NULL);
    }
    ftr_scope_pop();
    return x;
}

static void descend(ftr_array parameter, ftr_array step) {
    ftr_op_run("subtract", (ftr_array[]){parameter, step}, 2, &parameter, 1, NULL);
}

static int64_t count_of(ftr_array array) {
    ftr_operand about;
    return ftr_array_describe(array, &about) == FTR_OK ? about.count : 0;
}

ftr_array network_train(struct network *network, ftr_array x, ftr_array labels, double rate) {
    ftr_workspace_open();
    ftr_array inputs[MAX_LAYERS];
    ftr_array logits = forward(network, x, inputs);
    ftr_array loss =
        ftr_mean(ftr_sparse_softmax_cross_entropy_loss_with_logits(labels, logits), NULL);

    /* Scaling the first gradient by the rate scales all the others. */
    ftr_scope_push("backward");
    ftr_array gradient =
        ftr_multiply(ftr_sparse_softmax_cross_entropy_loss_with_logits_grad(labels, logits),
                     ftr_array_scalar(FTR_F32, rate / (double)count_of(labels)));
    for (int i = network->layers - 1; i >= 0; i--) {
        ftr_array weight_step = ftr_matmul(ftr_array_transpose(inputs[i], NULL), gradient);
        descend(network->biases[i], ftr_sum(gradient, FTR_ATTRS(ftr_attr_int("axes", 0))));
        if (i > 0)
            gradient = ftr_relu_bp(
                inputs[i], ftr_matmul(gradient, ftr_array_transpose(network->weights[i], NULL)));
        descend(network->weights[i], weight_step);
    }
    ftr_scope_pop();
    ftr_workspace_keep(loss);
    ftr_workspace_close();
    return loss;
}

double network_accuracy(const struct network *network, ftr_array x, ftr_array labels) {
    ftr_workspace_open();
    ftr_array inputs[MAX_LAYERS];
    ftr_array logits = forward(network, x, inputs);
    const int64_t *guesses = ftr_array_read(ftr_argmax(logits, FTR_ATTRS(ftr_attr_int("axes", 1))));
    const int64_t *truths =
        ftr_array_read(ftr_cast(labels, FTR_ATTRS(ftr_attr_dtype("dtype", FTR_I64))));
    int64_t count = count_of(labels), right = 0;
    for (int64_t i = 0; guesses && truths && i < count; i++)
        right += guesses[i] == truths[i];
    ftr_workspace_close();
    return guesses && truths ? (double)right / (double)count : -1;
}

ftr_array as_rows(ftr_array images, double brightest) {
    ftr_operand about;
    if (ftr_array_describe(images, &about) != FTR_OK)
        return (ftr_array){0};
    ftr_workspace_open();
    ftr_array rows = ftr_cast(ftr_array_reshape(images, 2, (int64_t[]){about.shape[0], -1}),
                              FTR_ATTRS(ftr_attr_dtype("dtype", FTR_F32)));
    ftr_op_run("divide", (ftr_array[]){rows, ftr_array_scalar(FTR_F32, brightest)}, 2, &rows, 1,
               NULL);
    ftr_workspace_keep(rows);
    ftr_workspace_close();
    return rows;
}

ftr_array shuffled(int64_t count, unsigned seed) {
    ftr_array order = ftr_array_new(FTR_I64, 1, &count);
    int64_t *at = ftr_array_write(order);
    for (int64_t i = 0; at && i < count; i++) {
        int64_t other = rand_r(&seed) % (i + 1);
        at[i] = i;
        at[i] = at[other];
        at[other] = i;
    }
    return order;
}
