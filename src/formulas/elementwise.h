/* The elementwise formulas in list.h, as a template for each_type.h. */

FORMULA T FN(copy)(T x) {
    return x;
}

FORMULA T FN(add)(T x, T y) {
    return (T)((WRAPS)x + (WRAPS)y);
}

FORMULA T FN(subtract)(T x, T y) {
    return (T)((WRAPS)x - (WRAPS)y);
}

FORMULA T FN(multiply)(T x, T y) {
    return (T)((WRAPS)x * (WRAPS)y);
}

FORMULA T FN(maximum)(T x, T y) {
    return (x > y) || IS_NAN(x) ? x : y;
}

FORMULA T FN(minimum)(T x, T y) {
    return (x < y) || IS_NAN(x) ? x : y;
}

FORMULA T FN(negative)(T x) {
    return (T)(-(WRAPS)x);
}

FORMULA T FN(relu)(T x) {
    return x <= 0 ? (T)0 : x;
}

FORMULA T FN(abs)(T x) {
#if T_IS_FLOAT
    return MATH(fabs)(x);
#else
    return x > 0 || !dtype_is_signed(T_DTYPE) ? x : FN(negative)(x);
#endif
}

#if T_IS_FLOAT

FORMULA T FN(divide)(T x, T y) {
    return x / y;
}

FORMULA T FN(sqrt)(T x) {
    return MATH(sqrt)(x);
}

FORMULA T FN(exp)(T x) {
    return MATH(exp)(x);
}

FORMULA T FN(log)(T x) {
    return MATH(log)(x);
}

FORMULA T FN(tanh)(T x) {
    return MATH(tanh)(x);
}

/* With a negative exponent on both sides, so that nothing overflows. */
FORMULA T FN(sigmoid)(T x) {
    T small = MATH(exp)(-MATH(fabs)(x));
    return (x < 0 ? small : (T)1) / (1 + small);
}

FORMULA T FN(relu_bp)(T x, T gradient) {
    return x > 0 ? gradient : (T)0;
}

FORMULA T FN(zero)(T x) {
    (void)x;
    return 0;
}

FORMULA T FN(less_one)(T x) {
    return x - 1;
}

FORMULA T FN(exp_of_difference)(T x, T y) {
    return MATH(exp)(x - y);
}

FORMULA T FN(log_plus)(T x, T y) {
    return MATH(log)(x) + y;
}

#endif
