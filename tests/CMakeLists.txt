find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
pkg_check_modules(openblas REQUIRED IMPORTED_TARGET openblas)

# Sanitizers must let a huge request fail, as malloc does.
set(sanitizer_options ASAN_OPTIONS=allocator_may_return_null=1)

# add_check(NAME [ENV variable=value...] COMMAND command...). Status 77 says that there is no GPU.
function(add_check name)
  cmake_parse_arguments(PARSE_ARGV 1 check "" "" "ENV;COMMAND")
  add_test(NAME ${name} COMMAND ${check_COMMAND})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 3000
                       ENVIRONMENT "${sanitizer_options};${check_ENV}")
endfunction()

function(add_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE Threads::Threads ${ARGN})
endfunction()

# ---- Unit tests. Above level off, a finding or a leak fails the process too.

foreach(unit arrays executor devices registry overlap)
  add_program(${unit} unit/${unit}.c functrace PkgConfig::cmocka)
endforeach()
foreach(level off leaks trace check full)
  foreach(unit arrays executor devices registry)
    add_check(${unit}-${level} COMMAND ${unit} ENV FUNCTRACE=${level}
              FUNCTRACE_SUPPRESSIONS=${CMAKE_CURRENT_SOURCE_DIR}/unit/deliberate.supp)
  endforeach()
endforeach()
add_check(overlap COMMAND overlap)

add_program(patterns unit/patterns.c PkgConfig::cmocka m)
target_sources(patterns PRIVATE ../src/check/patterns.c)
target_include_directories(patterns PRIVATE ../src ../include)
set_source_files_properties(../src/check/patterns.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=shift-base)
add_check(patterns COMMAND patterns)
add_check(patterns-avx2 ENV GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F COMMAND patterns)
add_check(patterns-sse2 ENV GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX2 COMMAND patterns)

foreach(size 256 512)
  add_library(plugin-${size} MODULE unit/stacks_plugin.c)
  target_compile_options(plugin-${size} PRIVATE -O2 -fomit-frame-pointer -DFRAME_BYTES=${size})
endforeach()
set(flags_optimised -O2 -fomit-frame-pointer)
set(flags_framed -O2 -fno-omit-frame-pointer)
set(flags_plain -O0)
foreach(style optimised framed plain)
  add_program(stacks-${style} unit/stacks.c functrace-hooks PkgConfig::cmocka)
  target_compile_options(stacks-${style} PRIVATE ${flags_${style}})
  add_check(stacks-${style}
            COMMAND stacks-${style} $<TARGET_FILE:plugin-256> $<TARGET_FILE:plugin-512>)
endforeach()

# ---- Python: whole programs, and NumPy as the oracle.

file(GLOB programs CONFIGURE_DEPENDS programs/*.c)
if(NOT FUNCTRACE_SANITIZE)
  enable_language(CXX)
  list(APPEND programs programs/unwinding.cpp)
endif()
list(FILTER programs EXCLUDE REGEX "/foreign_pool\\.c$")
foreach(source ${programs})
  cmake_path(GET source STEM name)
  add_program(${name} ${source} functrace OpenMP::OpenMP_C PkgConfig::openblas m ${CMAKE_DL_LIBS})
endforeach()
set_property(TARGET other_tools crashes APPEND PROPERTY COMPILE_OPTIONS -gdwarf-4) # for Valgrind
add_program(foreign_pool programs/foreign_pool.c functrace-hooks)
file(GLOB plugins CONFIGURE_DEPENDS programs/plugins/*.c)
foreach(source ${plugins})
  cmake_path(GET source STEM name)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE functrace)
endforeach()

set(pytest ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider
           --command=$<TARGET_FILE:functrace-command> --library=$<TARGET_FILE:functrace>
           --build=${PROJECT_BINARY_DIR})
set(suite ${CMAKE_CURRENT_SOURCE_DIR}/python/test)

# Python itself is not built with AddressSanitizer, so the run-time must be loaded first.
set(in_python OMP_WAIT_POLICY=passive)
if(FUNCTRACE_SANITIZE MATCHES address)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libclang_rt.asan-x86_64.so
                  OUTPUT_VARIABLE asan OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND in_python LD_PRELOAD=${asan} ASAN_OPTIONS=detect_leaks=0)
endif()

foreach(name mutation command trace_file memory_use export)
  add_check(${name} COMMAND ${pytest} ${suite}_${name}.py)
endforeach()
# These programs are faulty on purpose, and functrace is to see that before AddressSanitizer does.
foreach(name lifetimes bounds contents pointers races refusals suppressions)
  add_check(${name} COMMAND ${pytest} ${suite}_${name}.py ENV
            ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1)
endforeach()
add_check(views-and-npy ENV ${in_python} COMMAND ${pytest} ${suite}_views.py ${suite}_npy.py)
add_check(ops-cpu ENV ${in_python} COMMAND ${pytest} ${suite}_ops.py)
add_check(ops-sim ENV ${in_python} FUNCTRACE=full COMMAND ${pytest} ${suite}_ops.py --device=sim)

if(NOT FUNCTRACE_SANITIZE)
  add_check(ops-avx2 ENV ${in_python} FUNCTRACE=check GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F
            COMMAND ${pytest} ${suite}_ops.py)
  add_check(ops-sse2 ENV ${in_python} GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX2
            COMMAND ${pytest} ${suite}_ops.py)
  foreach(device cpu sim cuda)
    add_check(workloads-${device} ENV ${in_python}
              COMMAND ${pytest} ${suite}_workloads.py --device=${device})
  endforeach()
  add_check(ops-cuda COMMAND ${pytest} ${suite}_ops.py --device=cuda)
  add_check(devices-cuda ENV FUNCTRACE=full COMMAND devices cuda)
  foreach(name crashes replay look_alikes bisect other_tools random_programs surroundings install)
    add_check(${name} COMMAND ${pytest} ${suite}_${name}.py)
  endforeach()
  add_check(html COMMAND ${pytest} -rs ${suite}_html.py)
  set_tests_properties(html PROPERTIES SKIP_REGULAR_EXPRESSION "chromium is not installed")
endif()
if(TARGET functrace-cuda)
  add_program(cuda_op programs/cuda_op.cu functrace)
endif()

# ---- Fuzzers, for each parser.

foreach(target npy trace options suppressions reproducer)
  add_library(fuzz-${target}-code OBJECT fuzz/${target}.c)
  target_link_libraries(fuzz-${target}-code PUBLIC functrace functrace-report)
  if(FUNCTRACE_SANITIZE MATCHES fuzzer-no-link)
    add_executable(fuzz-${target})
    target_link_libraries(fuzz-${target} PRIVATE fuzz-${target}-code)
    target_link_options(fuzz-${target} PRIVATE -fsanitize=fuzzer)
    add_check(fuzz-${target} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/run ${target}
                                     $<TARGET_FILE:fuzz-${target}>)
  endif()
endforeach()
