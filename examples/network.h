/* A fully connected classifier with ReLU, trained by plain gradient descent. Failures need no
 * test at each call: id 0 passes through, and ftr_last_error() keeps the first cause. */
#pragma once

#include <functrace.h>

enum { MAX_LAYERS = 8 };

struct network {
    int layers;
    ftr_array weights[MAX_LAYERS], biases[MAX_LAYERS];
};

/* `widths` has the inputs, each hidden layer and the classes. */
void network_init(struct network *network, int layers, const int64_t *widths);
void network_free(struct network *network);
/* One step on a batch: x is f32[n, inputs], labels are n integers. Returns the mean loss. */
ftr_array network_train(struct network *network, ftr_array x, ftr_array labels, double rate);
/* The share of rows whose label it predicts, or -1 on failure. */
double network_accuracy(const struct network *network, ftr_array x, ftr_array labels);

/* Images of any dtype, as f32 rows divided by `brightest`. */
ftr_array as_rows(ftr_array images, double brightest);
/* The numbers below `count` in an order that the seed decides. */
ftr_array shuffled(int64_t count, unsigned seed);
