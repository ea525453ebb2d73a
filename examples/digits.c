/* Trains a classifier on 8 x 8 images of digits. A correct program: functrace finds nothing.
 *
 *     digits DATA_FOLDER [cpu|sim|cuda] */
#include "network.h"

enum { IMAGES = 1797, HELD_OUT = 360, BATCH = 32, EPOCHS = 20 };

static ftr_array load(const char *folder, const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return ftr_npy_load(path);
}

static void train_epoch(struct network *network, ftr_array images, ftr_array labels, int epoch) {
    ftr_array order = shuffled(IMAGES - HELD_OUT, (unsigned)epoch);
    for (int64_t start = 0; start < IMAGES - HELD_OUT; start += BATCH) {
        ftr_workspace_open();
        ftr_array batch = ftr_array_slice(order, 0, start, start + BATCH, 1);
        ftr_array loss = network_train(network, ftr_gather(images, batch, NULL),
                                       ftr_gather(labels, batch, NULL), 0.1);
        const float *value = start == 0 && epoch % 5 == 0 ? ftr_array_read(loss) : NULL;
        if (value)
            printf("epoch %2d: loss %.6f\n", epoch, *value);
        ftr_workspace_close();
        ftr_step();
    }
    ftr_array_free(order);
}

static double train_and_test(const char *folder) {
    ftr_array order = shuffled(IMAGES, 1);
    ftr_array images = ftr_gather(as_rows(load(folder, "digits-images.npy"), 16), order, NULL);
    ftr_array labels = ftr_gather(load(folder, "digits-labels.npy"), order, NULL);
    ftr_array training_images = ftr_array_slice(images, 0, HELD_OUT, IMAGES, 1);
    ftr_array training_labels = ftr_array_slice(labels, 0, HELD_OUT, IMAGES, 1);

    struct network network;
    network_init(&network, 2, (int64_t[]){64, 128, 10});
    ftr_scope_push("train");
    for (int epoch = 0; epoch < EPOCHS && ftr_last_status() == FTR_OK; epoch++)
        train_epoch(&network, training_images, training_labels, epoch);
    ftr_scope_pop();
    return network_accuracy(&network, ftr_array_slice(images, 0, 0, HELD_OUT, 1),
                            ftr_array_slice(labels, 0, 0, HELD_OUT, 1));
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: %s DATA_FOLDER [cpu|sim|cuda]\n", argv[0]);
        return 2;
    }
    ftr_workspace_open();
    double accuracy =
        ftr_device_use(argc > 2 ? argv[2] : "cpu") == FTR_OK ? train_and_test(argv[1]) : 0;
    ftr_workspace_close();
    if (ftr_last_status() != FTR_OK) {
        fprintf(stderr, "%s: %s\n", argv[0], ftr_last_error());
        return 1;
    }
    printf("accuracy on %d held-out images: %.1f%%\n", HELD_OUT, 100 * accuracy);
    return accuracy >= 0.95 ? 0 : 1;
}
