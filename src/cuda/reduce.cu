/* A block takes a few outputs and gives each several lanes. With few outputs, the reduced
 * positions are cut into parts, and a second launch merges those. No atomics are used, so a
 * result is the same at every run. */
#include "cuda/formulas.cuh"

#include <algorithm>

template <ftr_dtype Compute> struct partial {
    typename formulas_of<Compute>::wide value;
    int64_t position;

    __device__ void absorb(reducer which, partial other) {
        using formulas = formulas_of<Compute>;
        if (!reducer_finds_index(which))
            value = formulas::combine(which, value, other.value);
        else if (formulas::beats(which, other.value, value) ||
                 (other.position < position && !formulas::beats(which, value, other.value)))
            *this = other;
    }
};

struct pass {
    int lanes;           /* for each output; a power of two */
    bool lanes_adjoin;   /* neighbouring threads are one output's lanes, not neighbouring outputs */
    int64_t length;      /* positions to reduce */
    const void *earlier; /* the first pass's partials, in the second */
    void *later;         /* where the first of two passes leaves them */
};

template <ftr_dtype Compute>
__device__ partial<Compute> reduce_lane(const reduction &what, const pass &how, int64_t output,
                                        int lane) {
    using formulas = formulas_of<Compute>;
    partial<Compute> result = {formulas::start(what.reducer), INT64_MAX};
    const char *base = what.kept.data[1] + loop_offset(&what.kept, 1, output);
    int64_t step = static_cast<int64_t>(how.lanes) * gridDim.y;
#pragma unroll 4
    for (int64_t i = blockIdx.y * how.lanes + lane; i < how.length; i += step) {
        if (how.earlier) {
            const auto *earlier = static_cast<const partial<Compute> *>(how.earlier);
            result.absorb(what.reducer, earlier[output * how.length + i]);
        } else {
            auto x = load_as<typename formulas::value>(Compute, what.reduced.dtype[0],
                                                       base + loop_offset(&what.reduced, 0, i));
            result.absorb(what.reducer, {x, i});
        }
    }
    return result;
}

template <ftr_dtype Compute>
__device__ void finish(const reduction &what, int64_t output, partial<Compute> result) {
    char *at = what.kept.data[0] + loop_offset(&what.kept, 0, output);
    if (what.average)
        result.value /= what.reduced.count;
    if (reducer_finds_index(what.reducer))
        convert_element(what.kept.dtype[0], at, FTR_I64, &result.position);
    else
        convert_element(what.kept.dtype[0], at, dtype_wide(Compute), &result.value);
}

template <ftr_dtype Compute>
__global__ void reduce_pass(const __grid_constant__ reduction what, const pass how) {
    __shared__ partial<Compute> partials[BLOCK_THREADS];
    int outputs = BLOCK_THREADS / how.lanes, thread = static_cast<int>(threadIdx.x);
    int lane = how.lanes_adjoin ? thread % how.lanes : thread / outputs;
    int lane_distance = how.lanes_adjoin ? 1 : outputs;
    for (int64_t first = static_cast<int64_t>(blockIdx.x) * outputs; first < what.kept.count;
         first += static_cast<int64_t>(gridDim.x) * outputs) {
        int64_t output = first + (how.lanes_adjoin ? thread / how.lanes : thread % outputs);
        bool active = output < what.kept.count;
        if (active)
            partials[thread] = reduce_lane<Compute>(what, how, output, lane);
        for (int half = how.lanes / 2; half > 0; half /= 2) {
            __syncthreads();
            if (active && lane < half)
                partials[thread].absorb(what.reducer, partials[thread + half * lane_distance]);
        }
        if (active && lane == 0 && how.later)
            static_cast<partial<Compute> *>(how.later)[output * gridDim.y + blockIdx.y] =
                partials[thread];
        else if (active && lane == 0)
            finish(what, output, partials[thread]);
        __syncthreads();
    }
}

static int lanes_for(int64_t length, int most) {
    int lanes = 1;
    while (lanes < most && 4 * static_cast<int64_t>(lanes) < length)
        lanes *= 2;
    return lanes;
}

static ftr_status launch(const reduction *what, const pass &how, unsigned parts) {
    dim3 grid(blocks_for(what->kept.count * how.lanes), parts);
    return with_compute_type(what->compute, [&](auto type) {
        reduce_pass<type.value><<<grid, BLOCK_THREADS, 0, stream>>>(*what, how);
        return check_launch();
    });
}

ftr_status cuda_reduce(const reduction *what) {
    const loop &kept = what->kept, &reduced = what->reduced;
    pass first = {};
    first.lanes_adjoin = kept.count < 32 || llabs(reduced.axes[reduced.rank - 1].stride[0]) <=
                                                llabs(kept.axes[kept.rank - 1].stride[1]);
    first.lanes = lanes_for(reduced.count, first.lanes_adjoin ? BLOCK_THREADS : BLOCK_THREADS / 32);
    first.length = reduced.count;
    int64_t parts = std::min<int64_t>(16 * multiprocessors / blocks_for(kept.count * first.lanes),
                                      reduced.count / (32 * static_cast<int64_t>(first.lanes)));
    if (parts < 2)
        return launch(what, first, 1);

    ftr_status status = cuda_allocate(&first.later, parts * kept.count * sizeof(partial<FTR_F64>));
    if (status != FTR_OK)
        return status;
    status = launch(what, first, static_cast<unsigned>(parts));
    if (status == FTR_OK)
        status =
            launch(what, {lanes_for(parts, BLOCK_THREADS), true, parts, first.later, nullptr}, 1);
    cuda_release(first.later);
    return status;
}
