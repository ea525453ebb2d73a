#include "device/device.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

pthread_mutex_t device_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
_Atomic int device_ops;
static const struct backend *backends[DEVICE_COUNT] = {&cpu_backend, &sim_backend};
static char module_path[PATH_MAX];

const struct backend *device_backend(ftr_device device) {
    return backends[device];
}

/* CUDA is a module, so that the same install runs where there is no driver or toolkit. */
static const struct backend *load_cuda(void) {
    if (access(module_path, F_OK) != 0) {
        ftr_fail(FTR_NO_DEVICE, "cuda: this functrace was built without nvcc (there is no %s)",
                 module_path);
        return NULL;
    }
    void *module = dlopen(module_path, RTLD_NOW | RTLD_LOCAL);
    __typeof__(ftr_cuda_backend) *open = module ? dlsym(module, "ftr_cuda_backend") : NULL;
    if (!open)
        ftr_fail(FTR_NO_DEVICE, "cuda: %s", dlerror());
    return open ? open() : NULL;
}

const struct backend *device_open(const char *name) {
    if (name && strcasecmp(name, "cpu") == 0)
        return &cpu_backend;
    if (name && strcasecmp(name, "sim") == 0)
        return &sim_backend;
    if (!name || strcasecmp(name, "cuda") != 0) {
        ftr_fail(FTR_INVALID_ARGUMENT, "there is no device \"%s\": choose cpu, sim or cuda",
                 name ? name : "(null)");
        return NULL;
    }
    pthread_mutex_lock(&device_lock);
    if (!backends[FTR_CUDA])
        backends[FTR_CUDA] = load_cuda();
    const struct backend *cuda = backends[FTR_CUDA];
    pthread_mutex_unlock(&device_lock);
    return cuda;
}

void host_copy(const ftr_operand *to, const ftr_operand *from) {
    struct loop loop;
    loop_over(&loop, to, from, NULL);
    if (loop.count)
        cpu_backend.map(FORMULA_copy, dtype_compute(from->dtype), &loop);
}

static void lock(void) {
    pthread_mutex_lock(&device_lock);
}

static void unlock(void) {
    pthread_mutex_unlock(&device_lock);
}

/* The child's thread id is not the one that holds the lock, so it could not unlock it. */
static void unlock_in_child(void) {
    static const pthread_mutex_t unlocked = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    memcpy(&device_lock, &unlocked, sizeof unlocked);
}

/* After the shape cache's constructor: fork takes the locks in the reverse of this order. */
__attribute__((constructor(102))) static void load(void) {
    Dl_info self;
    char library[PATH_MAX];
    if (dladdr(module_path, &self) && realpath(self.dli_fname, library))
        snprintf(module_path, sizeof module_path, "%s/" CUDA_MODULE, dirname(library));
    pthread_atfork(lock, unlock, unlock_in_child);
}
