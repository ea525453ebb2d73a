/* One epoch of 784-256-128-10 on Fashion-MNIST, batch 128, f32. Prints its seconds and the
 * accuracy on the test images.
 *
 *     fashion DEVICE NPY_FOLDER */
#include "measure.h"
#include "network.h"

#include <unistd.h>

enum { IMAGES = 60000, BATCH = 128, WARM_UP_STEPS = 5 };

static void train(ftr_array images, ftr_array labels, struct network *network, int64_t count) {
    ftr_array order = shuffled(IMAGES, 1);
    for (int64_t start = 0; start < count; start += BATCH) {
        ftr_workspace_open();
        ftr_array batch = ftr_array_slice(order, 0, start, start + BATCH, 1);
        network_train(network, ftr_gather(images, batch, NULL), ftr_gather(labels, batch, NULL),
                      0.1);
        ftr_workspace_close();
        ftr_step();
    }
    ftr_device_sync();
}

int main(int argc, char **argv) {
    if (argc != 3 || ftr_device_use(argv[1]) != FTR_OK || chdir(argv[2]) != 0) {
        fprintf(stderr, "usage: %s DEVICE NPY_FOLDER\n%s\n", argv[0], ftr_last_error());
        return 2;
    }
    ftr_workspace_open();
    ftr_array images = as_rows(ftr_npy_load("train-images.npy"), 255);
    ftr_array labels = ftr_npy_load("train-labels.npy");
    struct network network;
    network_init(&network, 3, (int64_t[]){784, 256, 128, 10});
    train(images, labels, &network, (int64_t)WARM_UP_STEPS * BATCH);
    double start = seconds_now();
    train(images, labels, &network, IMAGES);
    printf("%f\n", seconds_now() - start);
    printf("%f\n", network_accuracy(&network, as_rows(ftr_npy_load("t10k-images.npy"), 255),
                                    ftr_npy_load("t10k-labels.npy")));
    ftr_workspace_close();
    fputs(ftr_last_error(), stderr);
    return ftr_last_status() != FTR_OK;
}
