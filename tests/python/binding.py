"""Just enough of libfunctrace through ctypes to compare it with NumPy."""

import ctypes as c
from contextlib import contextmanager

import ml_dtypes
import numpy as np

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
Id, Sizes = c.c_uint64, c.POINTER(c.c_int64)


class Operand(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("dtype", c.c_int),
        ("rank", c.c_int),
        ("shape", Sizes),
        ("strides", Sizes),
        ("rest", c.c_char * 48),
    )


class Attr(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("type", c.c_int),
        ("count", c.c_int),
        ("integer", c.c_int64),
        ("real", c.c_double),
        ("ints", Sizes),
        ("reserved", c.c_uint64 * 3),
    )


class NpyFormat(c.Structure):
    _fields_ = (("version", c.c_int), ("column_major", c.c_bool), ("big_endian", c.c_bool))


class RefusedError(Exception):
    pass


def sizes(values):
    return (c.c_int64 * len(values))(*values)


def make_attr(name, value):
    if isinstance(value, np.dtype):
        return Attr(name.encode(), 5, integer=DTYPES.index(value) + 1)
    if isinstance(value, tuple):
        return Attr(name.encode(), 4, count=len(value), ints=sizes(value))
    if isinstance(value, float):
        return Attr(name.encode(), 2, real=value)
    return Attr(name.encode(), 3 if isinstance(value, bool) else 1, integer=value)


class Library:
    def __init__(self, path):
        self.lib = c.CDLL(path)
        self.lib.ftr_last_error.restype = c.c_char_p
        self.lib.ftr_array_read.restype = c.c_void_p
        self.wrapped = []

    def check(self, ok):
        if not ok:
            raise RefusedError(self.lib.ftr_last_error().decode(errors="replace"))

    def call(self, name, *arguments):
        self.check(getattr(self.lib, f"ftr_{name}")(*arguments) == 0)

    def make(self, name, *arguments):
        function = getattr(self.lib, f"ftr_{name}")
        function.restype = Id
        array = function(*arguments)
        self.check(array)
        return Id(array)

    @contextmanager
    def workspace(self):
        self.call("workspace_open")
        try:
            yield
        finally:
            self.call("workspace_close")
            self.wrapped.clear()

    def own(self, value):
        value = np.asarray(value, order="C")
        dtype = DTYPES.index(value.dtype) + 1
        data = c.c_void_p(value.ctypes.data)
        return self.make("array_from", data, dtype, value.ndim, sizes(value.shape))

    def wrap(self, value):
        self.wrapped.append(value)
        strides = sizes([stride // value.itemsize for stride in value.strides])
        dtype = DTYPES.index(value.dtype) + 1
        data = c.c_void_p(value.ctypes.data)
        return self.make("array_wrap_strided", data, dtype, value.ndim, sizes(value.shape), strides)

    def slice(self, array, axis, part):
        step = part.step or 1
        first, last = (0, 2**63 - 1) if step > 0 else (2**63 - 1, -(2**63))
        bounds = (
            first if part.start is None else part.start,
            last if part.stop is None else part.stop,
            step,
        )
        return self.make("array_slice", array, axis, *map(c.c_int64, bounds))

    def transpose(self, array, axes):
        return self.make("array_transpose", array, (c.c_int * len(axes))(*axes))

    def value(self, array):
        about = Operand()
        self.call("array_describe", array, c.byref(about))
        first = self.lib.ftr_array_read(array)
        self.check(first)
        dtype, shape = DTYPES[about.dtype - 1], about.shape[: about.rank]
        if 0 in shape:
            return np.empty(shape, dtype)
        element = np.frombuffer(
            (c.c_char * dtype.itemsize).from_address(first), f"u{dtype.itemsize}"
        )
        strides = [stride * dtype.itemsize for stride in about.strides[: about.rank]]
        return np.lib.stride_tricks.as_strided(element, shape, strides).copy().view(dtype)

    def run(self, name, inputs, outputs, attrs):
        """`outputs` holds arrays to write, and None for those to allocate."""
        out = (Id * len(outputs))(*(array or 0 for array in outputs))
        listed = [make_attr(*item) for item in attrs.items()]
        ins, all_attrs = (Id * len(inputs))(*inputs), (Attr * (len(listed) + 1))(*listed)
        self.call("op_run", name.encode(), ins, len(inputs), out, len(outputs), all_attrs)
        return [Id(array) for array in out]

    def __call__(self, name, *values, outputs=1, **attrs):
        with self.workspace():
            arrays = self.run(name, [self.own(v) for v in values], [None] * outputs, attrs)
            results = [self.value(array) for array in arrays]
        return results[0] if outputs == 1 else results
