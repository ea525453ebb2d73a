/* The built-in ops, a row each. <functrace.h> reads the first two columns to declare ftr_NAME;
 * the library reads them all. Do not include this yourself.
 *
 * FTR_OP(name, form, kernel, its variant, shape rule, summary, other fields of ftr_op) */

/* clang-format off */
#define FTR_ELEMENTWISE(name, form, accepted, summary) \
    FTR_OP(name, form, run_formula, FORMULA_##name, shape_broadcast, summary, \
           .dtypes = (accepted), .in_place = true)

FTR_ELEMENTWISE(add,      BINARY, FTR_NUMBERS, "x + y, broadcast. Integers wrap.")
FTR_ELEMENTWISE(subtract, BINARY, FTR_NUMBERS, "x - y, broadcast. Integers wrap.")
FTR_ELEMENTWISE(multiply, BINARY, FTR_NUMBERS, "x * y, broadcast. Integers wrap.")
FTR_ELEMENTWISE(divide,   BINARY, FTR_FLOATS,  "x / y, broadcast.")
FTR_ELEMENTWISE(maximum,  BINARY, FTR_ANY_DTYPE, "The larger of x and y, broadcast. NaN wins.")
FTR_ELEMENTWISE(minimum,  BINARY, FTR_ANY_DTYPE, "The smaller of x and y, broadcast. NaN wins.")
FTR_ELEMENTWISE(negative, UNARY,  FTR_NUMBERS, "-x.")
FTR_ELEMENTWISE(abs,      UNARY,  FTR_NUMBERS, "The magnitude of x.")
FTR_ELEMENTWISE(sqrt,     UNARY,  FTR_FLOATS,  "The square root of x.")
FTR_ELEMENTWISE(exp,      UNARY,  FTR_FLOATS,  "e to the power x.")
FTR_ELEMENTWISE(log,      UNARY,  FTR_FLOATS,  "The natural logarithm of x.")
FTR_ELEMENTWISE(tanh,     UNARY,  FTR_FLOATS,  "The hyperbolic tangent of x.")
FTR_ELEMENTWISE(sigmoid,  UNARY,  FTR_FLOATS,  "1 / (1 + exp(-x)).")
FTR_ELEMENTWISE(relu,     UNARY,  FTR_NUMBERS, "x, or 0 where x is negative.")
FTR_ELEMENTWISE(relu_bp,  BINARY, FTR_FLOATS,
                "The gradient of relu at x, given the gradient y of its output: y where x > 0, else 0.")
#undef FTR_ELEMENTWISE

FTR_OP(cast, UNARY_ATTRS, run_copy, 0, shape_cast,
       "x as `dtype`, by default a supplied output's. Floats truncate and saturate to integers.",
       .dtypes = FTR_ANY_DTYPE, .in_place = true, ATTRS(DTYPE_ATTR("dtype", 0)))
FTR_OP(assign, BINARY, run_copy, 0, shape_assign,
       "The values of y, broadcast with x, in the dtype of a supplied output or else of x.",
       .dtypes = FTR_ANY_DTYPE, .in_place = true, .mixed_dtypes = true, .partial_inputs = 1)

#define FTR_REDUCTION(name, reducer, summary) \
    FTR_OP(name, UNARY_ATTRS, run_reduction, reducer, shape_reduction, summary, \
           .dtypes = FTR_ANY_DTYPE, ATTRS(INTS_ATTR("axes"), BOOL_ATTR("keep_dims", false)), \
           .makes_infinities = (reducer) == REDUCE_MAX || (reducer) == REDUCE_MIN)
#define FTR_SEARCH(name, reducer, summary) \
    FTR_OP(name, UNARY_ATTRS, run_reduction, reducer, shape_reduction, summary, \
           .dtypes = FTR_ANY_DTYPE, \
           ATTRS(INTS_ATTR("axes"), BOOL_ATTR("keep_dims", false), DTYPE_ATTR("dtype", FTR_I64)))

FTR_REDUCTION(sum,  REDUCE_SUM,  "The sum over `axes`, or over all. Integers give i64 or u64.")
FTR_REDUCTION(prod, REDUCE_PROD, "The product over `axes`, or over all. Integers give i64 or u64.")
FTR_REDUCTION(mean, REDUCE_MEAN, "The mean over `axes`, or over all. Integers give f64.")
FTR_REDUCTION(max,  REDUCE_MAX,  "The largest value over `axes`, or over all. NaN wins.")
FTR_REDUCTION(min,  REDUCE_MIN,  "The smallest value over `axes`, or over all. NaN wins.")
FTR_SEARCH(argmax, REDUCE_ARGMAX, "The row-major position of the first largest value over `axes`.")
FTR_SEARCH(argmin, REDUCE_ARGMIN, "The row-major position of the first smallest value over `axes`.")
#undef FTR_REDUCTION
#undef FTR_SEARCH

FTR_OP(softmax, UNARY_ATTRS, run_softmax, 0, shape_softmax,
       "exp(x), scaled to sum to 1 along `axis`.",
       .dtypes = FTR_FLOATS, .in_place = true, ATTRS(INT_ATTR("axis", -1)))
FTR_OP(sparse_softmax_cross_entropy_loss_with_logits, BINARY,
       run_cross_entropy, 0, shape_cross_entropy,
       "-log softmax(y) at each label in x. The classes lie on the last axis of y.",
       .dtypes = FTR_FLOATS, .index_inputs = 1)
FTR_OP(sparse_softmax_cross_entropy_loss_with_logits_grad, BINARY,
       run_cross_entropy_grad, 0, shape_cross_entropy_grad,
       "The gradient of that loss's sum by the logits y: softmax(y), less 1 at each label in x.",
       .dtypes = FTR_FLOATS, .index_inputs = 1)

FTR_OP(gather, BINARY_ATTRS, run_gather, 0, shape_gather,
       "The slices of x along `axis` at the indices y. Negative indices count from the end.",
       .dtypes = FTR_ANY_DTYPE, .index_inputs = 2, .partial_inputs = 1, ATTRS(INT_ATTR("axis", 0)))

FTR_OP(random_uniform, UNARY_ATTRS, run_random, RANDOM_UNIFORM, shape_random,
       "Numbers in [min, max) in the shape that vector x lists. Seed -1 differs at each call.",
       .index_inputs = 1,
       ATTRS(REAL_ATTR("min", 0), REAL_ATTR("max", 1), INT_ATTR("seed", -1),
             DTYPE_ATTR("dtype", FTR_F32)))
FTR_OP(random_normal, UNARY_ATTRS, run_random, RANDOM_NORMAL, shape_random,
       "Normal numbers in the shape that vector x lists. Seed -1 differs at each call.",
       .index_inputs = 1,
       ATTRS(REAL_ATTR("mean", 0), REAL_ATTR("stddev", 1), INT_ATTR("seed", -1),
             DTYPE_ATTR("dtype", FTR_F32)))

FTR_OP(matmul, BINARY, run_matmul, 0, shape_matmul,
       "The matrix product over the last two axes, broadcast over the rest. Vectors as in NumPy.",
       .dtypes = FTR_FLOATS)
FTR_OP(lu, TWO_OUTPUTS, run_lu, 0, shape_lu,
       "L (unit diagonal) and U in one matrix, and p, such that row i of LU is row p[i] of x.",
       .dtypes = FTR_FLOATS, ATTRS(DTYPE_ATTR("index_dtype", FTR_I32)))
/* clang-format on */
