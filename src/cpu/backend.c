#include "cpu/cpu.h"
#include "cpu/staging.h"
#include "device/device.h"

#include <omp.h>
#include <sys/platform/x86.h>

const struct kernels *kernels;

void parallel_for(int64_t count, int64_t grain, int64_t bytes, ftr_hook_work *work,
                  const void *context) {
    int64_t grains = bytes < PARALLEL_BYTES ? 1 : (count + grain - 1) / grain;
    if (grains < 2 || omp_in_parallel() || omp_get_max_threads() == 1) {
        work(context, 0, count);
        return;
    }
    /* The team keeps its full size, because libgomp ends and starts threads when that changes. */
#pragma omp parallel
    {
        int64_t threads =
            smaller(smaller(omp_get_num_threads(), grains), 2 * (bytes / PARALLEL_BYTES) + 1);
        int64_t share = (grains + threads - 1) / threads * grain;
        int64_t start = omp_get_thread_num() * share;
        if (start < count)
            work(context, start, smaller(start + share, count));
    }
}

static ftr_status take_now(const struct take *take) {
    struct bad_index bad = {0};
    cpu_take(take, &bad);
    return bad.op ? fail_bad_index(&bad) : FTR_OK;
}

const struct backend cpu_backend = {
    .device = FTR_CPU,
    .map = cpu_map,
    .reduce = cpu_reduce,
    .take = take_now,
    .random = cpu_random,
    .multiply = cpu_multiply,
    .factor_lu = cpu_factor_lu,
};

/* A child of fork would wait for ever for libgomp's threads, which it does not have. LLVM's
 * runtime sees to that itself. */
static void end_worker_threads(void) {
#ifndef __clang__
    omp_pause_resource_all(omp_pause_soft);
#endif
}

/* Asking glibc, not the processor, lets GLIBC_TUNABLES=glibc.cpu.hwcaps choose a lesser set. */
__attribute__((constructor)) static void choose_kernels(void) {
    bool avx2 = CPU_FEATURE_ACTIVE(AVX2) && CPU_FEATURE_ACTIVE(FMA);
    bool avx512 = avx2 && CPU_FEATURE_ACTIVE(AVX512F) && CPU_FEATURE_ACTIVE(AVX512DQ) &&
                  CPU_FEATURE_ACTIVE(AVX512BW) && CPU_FEATURE_ACTIVE(AVX512VL);
    kernels = avx512 ? &kernels_avx512 : avx2 ? &kernels_avx2 : &kernels_sse2;
    pthread_atfork(end_worker_threads, NULL, NULL);
}
