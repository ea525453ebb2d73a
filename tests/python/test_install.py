"""An installed copy, moved elsewhere, used as the README says."""

import re
import shutil

import pytest
from conftest import ROOT, Product

CPP = """
#include <functrace.h>
#include <stdexcept>

static ftr_status scale(const ftr_call *) { return FTR_OK; }

int main() {
    ftr_op op = {.name = "scale", .inputs = 1, .outputs = 1, .cpu = scale};
    ftr_op_register(&op);
    try {
        ftr_array_scalar(FTR_F32, 1);
        throw std::runtime_error("the array is lost");
    } catch (const std::exception &) {
        return 0;
    }
}
"""

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user CXX)
set(CMAKE_CXX_STANDARD 20)
find_package(functrace 0.1 REQUIRED)
add_executable(user user.cpp)
target_link_libraries(user functrace::functrace)
"""


def succeed(product, *command, **options):
    result = product.execute(*command, **options)
    assert result.status == 0, result.out + result.err
    return result.out


@pytest.fixture(scope="module")
def prefix(request, tmp_path_factory):
    product = Product(request.config, tmp_path_factory.mktemp("install"))
    succeed(product, "cmake", "--install", product.build, "--prefix", product.folder / "first")
    return (product.folder / "first").rename(product.folder / "moved")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_readme_program_with_pkg_config(product, prefix, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    readme = (ROOT / "README.md").read_text()
    (product.folder / "scale.c").write_text(re.search(r"```c\n(.*?)```", readme, re.S)[1])
    env = {"PKG_CONFIG_PATH": next(prefix.glob("**/pkgconfig"))}
    flags = succeed(product, "pkg-config", "--cflags", "--libs", "functrace", env=env).split()
    strict = ("-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror")
    succeed(product, compiler, *strict, "-O2", "-g", "scale.c", "-o", "scale", *flags)
    shown = re.search(r"```text\n(.*?)```", readme, re.S)[1]
    for result in (
        product.execute(prefix / "bin" / "functrace", "run", "--", "./scale"),
        product.execute("./scale", env={"FUNCTRACE": "full"}),
    ):
        assert result.status == 23
        assert re.sub(r"pid \d+", "", result.err) == re.sub(r"pid \d+", "", shown)


def test_cpp_with_find_package(product, prefix):
    (product.folder / "user.cpp").write_text(CPP)
    (product.folder / "CMakeLists.txt").write_text(PROJECT)
    succeed(product, "cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_BUILD_TYPE=Debug")
    succeed(product, "cmake", "--build", ".")
    result = product.execute("./user", env={"FUNCTRACE": "check"})
    assert result.status == 23 and "ftr_array_scalar(FTR_F32, 1);" in result.err


def test_the_libraries_keep_to_themselves(product, prefix):
    for name in ("libfunctrace.so", "libfunctrace-hooks.so"):
        library = next(prefix.glob(f"**/{name}"))
        symbols = succeed(product, "nm", "-D", "--defined-only", "-j", library).split()
        assert symbols and [s for s in symbols if not s.startswith("ftr_")] == []
    needed = re.findall(r"NEEDED.*\[(\w+)", succeed(product, "readelf", "-d", library))
    assert set(needed) <= {"libc", "libxxhash", "ld"}
    assert "libcu" not in succeed(product, "ldd", prefix / "bin" / "functrace")
