/* The primitives in which each element stands alone: map, take and random. */
#include "cuda/formulas.cuh"
#include "formulas/indexing.h"

template <typename Value> struct alignas(16) packet {
    static constexpr int size = 16 / sizeof(Value);
    Value values[size];
};

/* The formula is the same for all threads, so choosing it at run time costs next to nothing. */
template <ftr_dtype Compute>
__global__ void map_packets(formula which, void *out, const void *x, const void *y, int64_t count) {
    using formulas = formulas_of<Compute>;
    using value = typename formulas::value;
    using vector = packet<value>;
    int64_t packets = count / vector::size, last = packets * vector::size + first_position();
    for (int64_t i = first_position(); i < packets; i += grid_size()) {
        vector a = static_cast<const vector *>(x)[i];
        vector b = y ? static_cast<const vector *>(y)[i] : a;
#pragma unroll
        for (int lane = 0; lane < vector::size; lane++)
            a.values[lane] = formulas::evaluate(which, a.values[lane], b.values[lane]);
        static_cast<vector *>(out)[i] = a;
    }
    if (last < count)
        static_cast<value *>(out)[last] =
            formulas::evaluate(which, static_cast<const value *>(x)[last],
                               static_cast<const value *>(y ? y : x)[last]);
}

template <ftr_dtype Compute>
__global__ void map_strided(formula which, const __grid_constant__ loop what) {
    using value = typename formulas_of<Compute>::value;
    for (int64_t i = first_position(); i < what.count; i += grid_size()) {
        char *at[LOOP_OPERANDS];
        locate(what, i, at);
        value x = load_as<value>(Compute, what.dtype[1], at[1]);
        value y = what.operands == 3 ? load_as<value>(Compute, what.dtype[2], at[2]) : x;
        value result = formulas_of<Compute>::evaluate(which, x, y);
        convert_element(what.dtype[0], at[0], Compute, &result);
    }
}

ftr_status cuda_map(formula which, ftr_dtype compute, const loop *what) {
    bool in_packets = true;
    for (int i = 0; i < what->operands; i++)
        in_packets &=
            loop_is_flat(what, i, compute) && reinterpret_cast<uintptr_t>(what->data[i]) % 16 == 0;
    return with_compute_type(compute, [&](auto type) {
        if (in_packets)
            map_packets<type.value>
                <<<blocks_for(what->count * dtype_size(compute) / 16 + 1), BLOCK_THREADS, 0,
                   stream>>>(which, what->data[0], what->data[1],
                             what->operands == 3 ? what->data[2] : nullptr, what->count);
        else
            map_strided<type.value>
                <<<blocks_for(what->count), BLOCK_THREADS, 0, stream>>>(which, *what);
        return check_launch();
    });
}

template <typename Bits>
__global__ void take_elements(const __grid_constant__ take what, bad_index *bad) {
    for (int64_t i = first_position(); i < what.loop.count; i += grid_size()) {
        char *at[LOOP_OPERANDS];
        locate(what.loop, i, at);
        ftr_dtype index_dtype = what.loop.dtype[2];
        int64_t index = scalar_load(index_dtype, at[2]).integer;
        int64_t place = checked_index(index, index_dtype, what.size, what.from_end);
        auto *picked = reinterpret_cast<Bits *>(at[0]);
        auto *entry = reinterpret_cast<Bits *>(at[1] + place * what.stride);
        if (!what.put)
            *picked = place < 0 ? 0 : *entry;
        else if (place >= 0)
            *entry = *picked;
        if (place < 0 && atomicCAS(reinterpret_cast<unsigned long long *>(&bad->op), 0,
                                   reinterpret_cast<unsigned long long>(what.op)) == 0) {
            bad->index = index;
            bad->size = what.size;
            bad->is_signed = dtype_is_signed(index_dtype);
        }
    }
}

ftr_status cuda_take(const take *what) {
    int64_t size = dtype_size(what->loop.dtype[0]);
    auto *kernel = size == 1   ? take_elements<uint8_t>
                   : size == 2 ? take_elements<uint16_t>
                   : size == 4 ? take_elements<uint32_t>
                               : take_elements<uint64_t>;
    kernel<<<blocks_for(what->loop.count), BLOCK_THREADS, 0, stream>>>(*what,
                                                                       cuda_expect_bad_index());
    return check_launch();
}

__global__ void draw(const random_stream numbers, const __grid_constant__ loop what) {
    for (int64_t i = first_position(); i < what.count; i += grid_size()) {
        char *at[LOOP_OPERANDS];
        locate(what, i, at);
        double value = numbers.distribution == RANDOM_UNIFORM ? random_uniform(&numbers, i)
                                                              : random_normal(&numbers, i);
        convert_element(what.dtype[0], at[0], FTR_F64, &value);
    }
}

ftr_status cuda_random(const random_stream *numbers, const loop *what) {
    draw<<<blocks_for(what->count), BLOCK_THREADS, 0, stream>>>(*numbers, *what);
    return check_launch();
}
