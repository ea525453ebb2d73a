/* Whether views share elements. Two do when a sum of strides, each times a bounded index, can
 * equal the distance between them: a search that common divisors and bounds cut very short. */
#include "formulas/geometry.h"

#include <functrace/hooks.h>
#include <stdlib.h>

enum { MAX_TERMS = 2 * FTR_MAX_RANK + 1, MAX_SEARCH_STEPS = 1000000 };

struct equation {
    int count; /* terms are sorted by falling stride */
    struct term {
        int64_t stride, most;   /* stride > 0, times an index from 0 to most */
        int64_t reach, divisor; /* of this term and the smaller ones together */
    } terms[MAX_TERMS + 1];
    long steps;
};

static void add_term(struct equation *equation, int64_t stride, int64_t most) {
    if (stride == 0 || most <= 0)
        return;
    int at = 0;
    while (at < equation->count && equation->terms[at].stride > llabs(stride))
        at++;
    if (at < equation->count && equation->terms[at].stride == llabs(stride)) {
        equation->terms[at].most += most;
        return;
    }
    for (int i = equation->count++; i > at; i--)
        equation->terms[i] = equation->terms[i - 1];
    equation->terms[at] = (struct term){.stride = llabs(stride), .most = most};
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

static bool search(struct equation *equation, int at, int64_t sum) {
    const struct term *term = &equation->terms[at];
    if (at == equation->count)
        return sum == 0;
    if (sum < 0 || sum > term->reach || sum % term->divisor != 0)
        return false;
    int64_t index = sum / term->stride < term->most ? sum / term->stride : term->most;
    for (; index >= 0 && sum - index * term->stride <= term[1].reach; index--)
        if (++equation->steps > MAX_SEARCH_STEPS ||
            search(equation, at + 1, sum - index * term->stride))
            return true;
    return false;
}

static bool can_reach(struct equation *equation, int64_t sum) {
    struct term *terms = equation->terms;
    terms[equation->count] = (struct term){0};
    for (int i = equation->count - 1; i >= 0; i--) {
        terms[i].reach = terms[i + 1].reach + terms[i].stride * terms[i].most;
        terms[i].divisor = common_divisor(terms[i].stride, terms[i + 1].divisor);
    }
    return search(equation, 0, sum);
}

/* Two indices meet if they first differ on some axis, by 1 or more, and the differences on the
 * later axes, of either sign, make up for it. */
static bool overlaps_itself(const ftr_operand *view) {
    struct equation equation;
    equation.steps = 0;
    for (int first = 0; first < view->rank; first++) {
        if (view->shape[first] < 2)
            continue;
        equation.count = 0;
        int64_t sum = -llabs(view->strides[first]);
        add_term(&equation, view->strides[first], view->shape[first] - 2);
        for (int axis = first + 1; axis < view->rank; axis++) {
            add_term(&equation, view->strides[axis], 2 * (view->shape[axis] - 1));
            sum += llabs(view->strides[axis]) * (view->shape[axis] - 1);
        }
        if (can_reach(&equation, sum))
            return true;
    }
    return false;
}

static void add_axes(struct equation *equation, const ftr_operand *view) {
    for (int axis = 0; axis < view->rank; axis++)
        add_term(equation, view->strides[axis] * dtype_size(view->dtype), view->shape[axis] - 1);
}

static bool measure(const ftr_operand *view, struct geometry *geometry) {
    return dtype_is_valid(view->dtype) && view->rank >= 0 && view->rank <= FTR_MAX_RANK &&
           geometry_measure(view->dtype, view->rank, view->shape, view->strides, geometry) &&
           geometry->count > 0;
}

bool ftr_hook_overlap(const ftr_operand *a, const ftr_operand *b) {
    struct geometry of_a, of_b;
    if (!measure(a, &of_a) || (b && !measure(b, &of_b)))
        return false;
    if (!b)
        return !of_a.dense && overlaps_itself(a);
    /* Counting up from a's lowest byte and down from b's highest makes every stride positive. */
    int64_t distance = ((intptr_t)b->data + of_b.high - 1) - ((intptr_t)a->data + of_a.low);
    if (distance < 0 || distance > (of_a.high - of_a.low) + (of_b.high - of_b.low) - 2)
        return false;
    struct equation equation;
    equation.count = 0;
    equation.steps = 0;
    add_axes(&equation, a);
    add_axes(&equation, b);
    add_term(&equation, 1, dtype_size(a->dtype) + dtype_size(b->dtype) - 2);
    return can_reach(&equation, distance);
}
