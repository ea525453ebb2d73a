/* `unwinding throw|longjmp faulty|correct cpu|sim`: leaves kernels and shape rules without
 * returning. The faulty kernel stores to its input on its way out. */
#include <csetjmp>
#include <cstdlib>
#include <cstring>
#include <functrace.h>
#include <initializer_list>
#include <numeric>
#include <thread>

#define EXPECT(condition) expect(condition, #condition, __LINE__)

enum class Place { nowhere, shape_rule, kernel };

static bool throws, planted;
static const char *device;
static Place leave_from;
static std::jmp_buf *landing;

static void expect(bool holds, const char *condition, int line) {
    if (holds)
        return;
    fprintf(stderr, "line %d: not so: %s (%s)\n", line, condition, ftr_last_error());
    _Exit(1);
}

static void leave_if_in(Place place) {
    if (place == leave_from && throws)
        throw place;
    if (place == leave_from)
        std::longjmp(*landing, 1);
}

static bool is_left(const char *op, ftr_array x, ftr_array *y) {
    std::jmp_buf here;
    std::jmp_buf *const outer = landing;
    volatile bool left = true;
    landing = &here;
    try {
        if (!setjmp(here)) {
            EXPECT(ftr_op_run(op, &x, 1, y, 1, nullptr) == FTR_OK); /* @call */
            left = false;
        }
    } catch (Place) {
        left = true;
    }
    landing = outer;
    return left;
}

static ftr_status shape_like_input(const ftr_call *call) {
    ftr_status status = ftr_call_output(call, 0, FTR_F32, 1, call->in[0].shape);
    leave_if_in(Place::shape_rule);
    return status;
}

/* It writes one element before it leaves, and that one must stay written. */
static ftr_status triple(const ftr_call *call) {
    auto *in = static_cast<float *>(call->in[0].data);
    auto *out = static_cast<float *>(call->out[0].data);
    ftr_operand scratch;
    EXPECT(ftr_call_temporary(call, FTR_F32, 1, call->in[0].shape, &scratch) == FTR_OK);
    out[0] = 3 * in[0];
    if (planted)
        in[1] = -5; /* @store */
    leave_if_in(Place::kernel);
    for (int64_t i = 1; i < call->in[0].count; i++)
        out[i] = 3 * in[i];
    return FTR_OK;
}

static ftr_status pass_through(const ftr_call *call) {
    ftr_array y = call->out[0].array;
    return ftr_op_run("triple", &call->in[0].array, 1, &y, 1, nullptr);
}

/* Goes on after its inner op was left. */
static ftr_status recover(const ftr_call *call) {
    ftr_array lost{};
    EXPECT(is_left("triple", call->in[0].array, &lost) && !lost.id);
    leave_from = Place::nowhere;
    return triple(call);
}

static void define(const char *name, ftr_kernel kernel, ftr_kernel shape_rule) {
    ftr_op op{};
    op.name = name;
    op.inputs = op.outputs = 1;
    op.cpu = op.sim = kernel;
    op.shape_rule = shape_rule;
    EXPECT(ftr_op_register(&op) == FTR_OK);
}

static ftr_array vector(int64_t size) {
    ftr_array x = ftr_array_new(FTR_F32, 1, &size);
    auto *data = static_cast<float *>(ftr_array_write(x));
    std::iota(data, data + size, 1.0F);
    return x;
}

static double total(ftr_array x, int64_t size) {
    const auto *data = static_cast<const float *>(ftr_array_read(x));
    EXPECT(data);
    return std::accumulate(data, data + size, 0.0);
}

/* A lock or a claim that was left behind would stop this, or make it a race. */
static void use_and_free(ftr_array x, int64_t size) {
    EXPECT(ftr_device_use(device) == FTR_OK);
    const ftr_array twice[] = {x, x};
    EXPECT(ftr_op_run("add", twice, 2, &x, 1, nullptr) == FTR_OK);
    printf("%.0f\n", total(x, size));
    EXPECT(ftr_array_free(x) == FTR_OK);
}

static void leave(const char *op, Place place, int64_t size) {
    ftr_array x = vector(size), given = vector(size), allocated{};
    leave_from = place;
    EXPECT(is_left(op, x, &allocated) && !allocated.id);
    EXPECT(is_left(op, x, &given));
    EXPECT(total(given, size) == total(x, size) + (place == Place::kernel ? 2 : 0));
    std::thread(use_and_free, x, size).join();
    std::thread(use_and_free, given, size).join();
}

int main(int argc, char **argv) {
    EXPECT(argc == 4 && ftr_device_use(device = argv[3]) == FTR_OK);
    throws = strcmp(argv[1], "throw") == 0;
    define("triple", triple, shape_like_input);
    define("pass_through", pass_through, nullptr);
    define("recover", recover, nullptr);
    for (Place place : {Place::shape_rule, Place::kernel}) {
        for (int64_t size : {8, 300000}) {
            leave("triple", place, size);
            leave("pass_through", place, size);
        }
        ftr_array x = vector(8), y{};
        for (int i = 0; i < 100; i++) /* more than ops may nest */
            EXPECT(is_left("pass_through", x, &y));
        EXPECT(!is_left("recover", x, &y));
        use_and_free(x, 8);
        use_and_free(y, 8);
    }
    ftr_array x = vector(8), y{};
    planted = strcmp(argv[2], "faulty") == 0;
    leave_from = Place::kernel;
    EXPECT(is_left("triple", x, &y)); /* @last */
    ftr_array_free(x);
}
