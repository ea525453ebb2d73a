#include "command.h"
#include "report/phrase.h"

#include <functrace.h>

static json_t *describe_attr(const ftr_attr *attr) {
    switch (attr->type) {
    case FTR_ATTR_REAL:
        return json_pack("{ss sf}", "type", "real", "default", attr->real);
    case FTR_ATTR_BOOL:
        return json_pack("{ss sb}", "type", "bool", "default", attr->integer != 0);
    case FTR_ATTR_DTYPE:
        return json_pack("{ss ss*}", "type", "dtype", "default",
                         ftr_dtype_name((ftr_dtype)attr->integer));
    case FTR_ATTR_INTS: {
        json_t *list = json_array();
        for (int i = 0; i < attr->count; i++)
            json_array_append_new(list, json_integer(attr->ints[i]));
        return json_pack("{ss so}", "type", "ints", "default", list);
    }
    default:
        return json_pack("{ss sI}", "type", "int", "default", (json_int_t)attr->integer);
    }
}

static json_t *describe_op(const ftr_op *op) {
    json_t *dtypes = json_array(), *attrs = json_object(), *index_inputs = json_array();
    for (ftr_dtype dtype = FTR_BOOL; ftr_dtype_name(dtype); dtype++)
        if (op->dtypes & FTR_DTYPE_BIT(dtype))
            json_array_append_new(dtypes, json_string(ftr_dtype_name(dtype)));
    for (const ftr_attr *attr = op->attrs; attr && attr->name; attr++)
        set_field(attrs, attr->name, describe_attr(attr));
    for (int i = 0; i < 32; i++)
        if (op->index_inputs >> i & 1)
            json_array_append_new(index_inputs, json_integer(i));
    return json_pack("{ss ss si si so so so sb}", "name", op->name, "summary", op->summary,
                     "inputs", op->inputs, "outputs", op->outputs, "dtypes", dtypes, "index_inputs",
                     index_inputs, "attributes", attrs, "in_place", op->in_place);
}

static void print_op(FILE *out, const json_t *op) {
    fprintf(out, "%s(%s", text_at(op, "name"), count_at(op, "inputs") == 1 ? "x" : "x, y");
    const char *name;
    json_t *item;
    json_object_foreach (json_object_get(op, "attributes"), name, item) {
        const json_t *preset = json_object_get(item, "default");
        fprintf(out, ", %s%s", name, preset ? "=" : "");
        if (json_is_string(preset))
            fputs(json_string_value(preset), out);
        else if (preset)
            json_dumpf(preset, out, JSON_ENCODE_ANY);
    }
    fprintf(out, ")\n    %s\n", text_at(op, "summary"));
    size_t index;
    json_array_foreach (json_object_get(op, "dtypes"), index, item)
        fprintf(out, "%s%s", index ? " " : "    Takes ", json_string_value(item));
    fputs(index ? ".\n" : "", out);
}

static void print_ops(FILE *out, const json_t *ops, bool everything) {
    (void)everything;
    size_t index;
    json_t *op;
    json_array_foreach (ops, index, op)
        print_op(out, op);
}

int verb_ops(int argc, char **argv) {
    struct arguments arguments = {.wanted = 0};
    arguments_parse(argc, argv, NULL,
                    "List the built-in ops, with their attributes and dtypes. In C, each is "
                    "ftr_NAME.",
                    &output_argp, &arguments);
    json_t *ops = json_array();
    for (int i = 0; ftr_op_at(i); i++)
        json_array_append_new(ops, describe_op(ftr_op_at(i)));
    return output_write(&arguments.output, ops, print_ops);
}
