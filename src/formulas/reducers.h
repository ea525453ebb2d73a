/* The reductions in list.h, as a template for each_type.h. */

FORMULA W FN(reduce_start)(enum reducer reducer) {
    if (reducer == REDUCE_SUM || reducer == REDUCE_PROD)
        return reducer == REDUCE_PROD;
    return reducer_finds_largest(reducer) ? (W)T_LOWEST : (W)T_HIGHEST;
}

/* For the extremes: whether x strictly beats the best so far. NaN beats every number. */
FORMULA bool FN(reduce_beats)(enum reducer reducer, W x, W best) {
    bool no_better = reducer_finds_largest(reducer) ? x <= best : x >= best;
    return !no_better && !IS_NAN(best);
}

FORMULA W FN(reduce_combine)(enum reducer reducer, W so_far, W x) {
#if T_IS_FLOAT
    W a = so_far, b = x;
#else
    uint64_t a = (uint64_t)so_far, b = (uint64_t)x;
#endif
    if (reducer == REDUCE_SUM || reducer == REDUCE_PROD)
        return (W)(reducer == REDUCE_SUM ? a + b : a * b);
    return FN(reduce_beats)(reducer, x, so_far) ? x : so_far;
}
