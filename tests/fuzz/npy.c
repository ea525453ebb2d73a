/* Any file loads or is refused with a message, and what loads can be saved. */
#include <functrace.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static char path[64];
    static int fd;
    if (!fd)
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd = memfd_create("npy", 0));
    if (ftruncate(fd, 0) != 0 || pwrite(fd, bytes, size, 0) != (ssize_t)size)
        abort();
    ftr_clear_error();
    ftr_array array = ftr_npy_load(path);
    ftr_npy_format format = {3, size & 1, size & 2};
    if (array.id ? ftr_npy_save("/dev/null", array, &format) != FTR_OK : !*ftr_last_error())
        abort();
    ftr_array_free(array);
    return 0;
}
