/* For the delete guards' sites and `functrace bisect`: programs that end with status 1 because
 * they use memory after its free, among many frees that are in order. */
#include "kernels.h"

static ftr_array vector(void) {
    return counted(ftr_array_new(FTR_F32, SIZES(8))); /* @made */
}

#define FOUR_TIMES(call) call, call, call, call

OWN_FRAME static void innocent_frees(void) {
    FOUR_TIMES(FOUR_TIMES(ftr_array_free(ftr_workspace_keep(ftr_negative(vector())))));
}

OWN_FRAME static void drop_batch(ftr_array batch) {
    if (faulty)
        ftr_array_free(batch); /* @early */
    __asm__ volatile("");
}

static void one_site(void) {
    innocent_frees();
    ftr_array x = ftr_array_label(vector(), "batch"), other = vector();
    const volatile float *data = floats_of(x);
    drop_batch(x);
    ftr_negative(other);
    innocent_frees();
    EXPECT(data[0] == 1 && data[7] == 8);
}

static void two_sites(void) {
    one_site();
    ftr_workspace_open();
    ftr_array y = vector();
    innocent_frees();
    const volatile float *data = floats_of(y);
    ftr_workspace_close(); /* @closed_early */
    EXPECT(data[0] == 1);
}

static const volatile float *seen_on_device;

static ftr_status look(const ftr_call *call) {
    if (!seen_on_device)
        seen_on_device = call->in->data;
    EXPECT(seen_on_device[0] == 1);
    return FTR_OK;
}

static void on_the_device(void) {
    add_suspect((ftr_op){.inputs = 1, .cpu = look});
    EXPECT(ftr_device_use("sim") == FTR_OK);
    ftr_array x = vector();
    ftr_op_run("suspect", &x, 1, NULL, 0, NULL);
    drop_batch(x);
    ftr_array y =
        ftr_negative(ftr_array_from((float[]){5, 5, 5, 5, 5, 5, 5, 5}, FTR_F32, SIZES(8)));
    ftr_op_run("suspect", &y, 1, NULL, 0, NULL);
}

static void another_cause(void) {
    innocent_frees();
    EXPECT(!faulty);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(one_site),
                                         SCENARIO(two_sites),
                                         SCENARIO(on_the_device),
                                         SCENARIO(another_cause),
                                         {0}};
    return play_on_device(scenarios, argc, argv);
}
