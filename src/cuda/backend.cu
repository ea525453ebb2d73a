/* The CUDA module's entry point, memory and stream. */
#include "cuda/cuda.cuh"

cudaStream_t stream;
int multiprocessors;
static cudaMemPool_t pool;
static bad_index *device_bad_index;
static bool index_checks_queued;

ftr_status cuda_check(cudaError_t error, const char *doing) {
    if (error == cudaSuccess)
        return FTR_OK;
    cudaGetLastError(); /* or the next launch would be blamed */
    return ftr_fail(error == cudaErrorMemoryAllocation ? FTR_OUT_OF_MEMORY : FTR_DEVICE_ERROR,
                    "cuda: %s: %s", doing, cudaGetErrorString(error));
}

ftr_status cuda_allocate(void **memory, size_t bytes) {
    return cuda_check(cudaMallocFromPoolAsync(memory, bytes ? bytes : 1, pool, stream),
                      "allocating");
}

void cuda_release(void *memory) {
    cudaFreeAsync(memory, stream);
}

/* From pageable memory the call returns once the data is staged. Pinned memory, which a caller
 * may have wrapped, would still be being read. */
static ftr_status upload(void *device, const void *host, size_t bytes) {
    cudaPointerAttributes about;
    cudaError_t error = cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream);
    if (error == cudaSuccess && cudaPointerGetAttributes(&about, host) == cudaSuccess &&
        about.type != cudaMemoryTypeUnregistered)
        error = cudaStreamSynchronize(stream);
    return cuda_check(error, "uploading");
}

static ftr_status download(void *host, const void *device, size_t bytes) {
    cudaError_t error = cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream);
    return cuda_check(error == cudaSuccess ? cudaStreamSynchronize(stream) : error, "downloading");
}

bad_index *cuda_expect_bad_index() {
    index_checks_queued = true;
    return device_bad_index;
}

static cudaError_t clear_bad_index() {
    return cudaMemsetAsync(device_bad_index, 0, sizeof *device_bad_index, stream);
}

static ftr_status synchronize() {
    if (!index_checks_queued)
        return cuda_check(cudaStreamSynchronize(stream), "waiting for queued work");
    index_checks_queued = false;
    bad_index bad;
    ftr_status status = download(&bad, device_bad_index, sizeof bad);
    if (status != FTR_OK || !bad.op)
        return status;
    clear_bad_index();
    return fail_bad_index(&bad);
}

/* A pool of its own keeps freed memory for reuse without changing the host program's pool. */
static cudaError_t start() {
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    uint64_t keep_all = UINT64_MAX;
    cudaError_t error = cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
    if (error == cudaSuccess)
        error = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    if (error == cudaSuccess)
        error = cudaMemPoolCreate(&pool, &properties);
    if (error == cudaSuccess)
        error = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all);
    if (error == cudaSuccess)
        error = cudaMalloc(&device_bad_index, sizeof *device_bad_index);
    return error == cudaSuccess ? clear_bad_index() : error;
}

const backend *ftr_cuda_backend() {
    cudaError_t error = start();
    if (error != cudaSuccess) {
        ftr_fail(FTR_NO_DEVICE, "cuda: there is no usable GPU: %s", cudaGetErrorString(error));
        return nullptr;
    }
    static const backend cuda = {
        .device = FTR_CUDA,
        .stream = stream,
        .allocate = cuda_allocate,
        .release = cuda_release,
        .upload = upload,
        .download = download,
        .sync = synchronize,
        .wait = nullptr,
        .set_in_kernel = nullptr,
        .map = cuda_map,
        .reduce = cuda_reduce,
        .take = cuda_take,
        .random = cuda_random,
        .multiply = cuda_multiply,
        .factor_lu = cuda_factor_lu,
    };
    return &cuda;
}
