""".npy files against NumPy's reader and writer."""

import ctypes
import io
import itertools
import resource
import signal

import numpy as np
import pytest
from binding import DTYPES, FLOATS, NpyFormat, RefusedError
from op_cases import Placed, values

NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != FLOATS[1]]
FORMS = list(itertools.product([(), (0, 3), (5,), (2, 3, 4)], (1, 2, 3), "CF", "<>"))


def load(library, path):
    with library.workspace():
        return library.value(library.make("npy_load", bytes(path)))


def saved(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + data


def header(descr="'<f4'", order="False", shape="(1,)"):
    return with_header(
        f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}}}", bytes(4)
    )


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_load_and_save_in_every_form(library, tmp_path, dtype):
    rng, path = np.random.default_rng(0), tmp_path / "x.npy"
    for shape, version, order, endian in FORMS:
        value = values(rng, dtype, shape)
        stored = value.astype(dtype.newbyteorder(endian), order=order)
        with path.open("wb") as file:
            np.lib.format.write_array(file, stored, (version, 0))
        np.testing.assert_array_equal(load(library, path), value, strict=True)

        with library.workspace():
            form = ctypes.byref(NpyFormat(version, order == "F", endian == ">"))
            library.call("npy_save", bytes(path), Placed(library, rng, value).array, form)
        back = np.load(path)
        np.testing.assert_array_equal(back, stored, strict=True)
        assert back.flags[order + "_CONTIGUOUS"] and path.read_bytes()[6] == version
        assert (path.stat().st_size - value.nbytes) % 64 == 0


def test_headers_from_other_writers(library, tmp_path):
    text = '{"shape":(2L,\t1L),\r\n "fortran_order" : True,"descr":"=u1"}  \r\n'
    (tmp_path / "x.npy").write_bytes(with_header(text, b"\1\2 and a second array"))
    np.testing.assert_array_equal(load(library, tmp_path / "x.npy"), [[1], [2]])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not a .npy file"),
        (b"1,2,3\n", "not a .npy file"),
        (b"PK\3\4" + bytes(30), ".npz archive"),
        (b"\x93NUMPY\4\0" + bytes(30), "version 4.0"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff", "the limit is 1 MiB"),
        (saved(np.zeros(4))[:40], "bytes of its header"),
        (saved(np.zeros(4))[:-1], "31 of the 32 bytes of data"),
        (saved(np.zeros(1, complex)), "'<c16'"),
        (saved(np.zeros(1, "i4,f4")), "structured"),
        (saved(np.array([None])), "'|O'"),
        (header(order="maybe"), "True or False"),
        (header(shape="(-1,)"), "expected a size"),
        (header(shape=f"({2**64},)"), "64 bits"),
        (header(shape=f"({2**40}, {2**40})"), "2\\^56"),
        (header(shape=f"({2**45},)"), "4 of the"),
        (header(shape="(" + "1," * 33 + ")"), "rank is over 32"),
        (with_header("{'descr': '<f4'}"), "once each"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files_are_refused(library, tmp_path, content, words):
    (tmp_path / "bad.npy").write_bytes(content)
    with pytest.raises(RefusedError, match=f"bad.npy: .*{words}"):
        load(library, tmp_path / "bad.npy")


def test_paths_that_are_no_files(library, tmp_path):
    with pytest.raises(RefusedError, match="No such file"):
        load(library, tmp_path / "missing.npy")
    with pytest.raises(RefusedError, match="Is a directory"):
        load(library, tmp_path)


def test_saving_to_links_and_long_names(library, tmp_path):
    link, target = tmp_path / "link", tmp_path / ("x" * 255)
    link.symlink_to(target)
    with library.workspace():
        for number, path in enumerate((link, link, target)):
            library.call("npy_save", bytes(path), library.own(np.array(number)), None)
            assert np.load(target) == number and link.is_symlink()


def test_a_failed_save_keeps_the_old_file(library, tmp_path):
    path = tmp_path / "x.npy"
    path.write_bytes(b"precious")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    with library.workspace():
        large, halves = library.own(np.zeros(1 << 20)), library.own(np.zeros(1, FLOATS[1]))
        with pytest.raises(RefusedError, match="no bf16"):
            library.call("npy_save", bytes(path), halves, None)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
        try:
            with pytest.raises(RefusedError, match="File too large"):
                library.call("npy_save", bytes(path), large, None)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"precious"
