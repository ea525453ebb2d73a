/* Any call.json is refused with a message, or gives operands that lie in memory. Beside it are the
 * files that reproducer.json needs. */
#include <fcntl.h>
#include <functrace/reproducer.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const names[] = {"call.json", "0.unwritten", "0.data", "1.data", "2.data"};
enum { FILE_COUNT = sizeof names / sizeof *names };
static char path[] = "/tmp/functrace-fuzz-XXXXXX";
static int folder;

static void put(int index, const void *bytes, size_t size) {
    int fd = openat(folder, names[index], O_WRONLY | O_CREAT, 0600);
    if (write(fd, bytes, size) != (ssize_t)size || ftruncate(fd, (off_t)size) != 0)
        abort();
    close(fd);
}

static void remove_folder(void) {
    for (int i = 0; i < FILE_COUNT; i++)
        unlinkat(folder, names[i], 0);
    rmdir(path);
}

static void make_folder(void) {
    if (ftr_option_set("host-limit", "1M") != FTR_OK || !mkdtemp(path) ||
        (folder = open(path, O_DIRECTORY)) < 0)
        abort();
    atexit(remove_folder);
    put(1, "\5", 1);
    for (int i = 2; i < FILE_COUNT; i++)
        put(i, "sixteen bytes...", 16);
}

static void touch_ends(ftr_array array) {
    ftr_operand about;
    if (ftr_array_describe(array, &about) != FTR_OK)
        abort();
    const volatile char *low = ftr_array_read(array), *high = low;
    int64_t size = (int64_t)ftr_dtype_size(about.dtype);
    for (int axis = 0; about.count && axis < about.rank; axis++)
        *(about.strides[axis] < 0 ? &low : &high) +=
            (about.shape[axis] - 1) * about.strides[axis] * size;
    if (about.count)
        (void)*low, (void)high[size - 1];
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (!folder)
        make_folder();
    put(0, bytes, size);
    ftr_clear_error();
    ftr_reproducer *call = ftr_reproducer_load(path);
    if (!call && !*ftr_last_error())
        abort();
    for (int i = 0; call && i < call->in_count; i++)
        touch_ends(call->in[i]);
    ftr_reproducer_free(call);
    return 0;
}
