find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)
pkg_check_modules(unwind REQUIRED libunwind)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
# Debian's OpenMP build of OpenBLAS shares our threads. Its others bring a second pool, and the
# two then take turns to spin against each other.
set(ENV{PKG_CONFIG_PATH}
    "$ENV{PKG_CONFIG_PATH}:/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-openmp/pkgconfig")
pkg_check_modules(blas REQUIRED IMPORTED_TARGET openblas lapacke)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(reader REQUIRED IMPORTED_TARGET libdw jansson libzstd sqlite3)
find_path(UTHASH_INCLUDE_DIR uthash.h REQUIRED)

# The build tree is laid out as an install is, so each part finds the others in the same way.
file(RELATIVE_PATH library_to_bin ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
string(REPLACE "../" "up/" library_folder ${library_folder})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${library_folder})
cmake_path(SET command_folder NORMALIZE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${library_to_bin})
set(command_folder ${command_folder} PARENT_SCOPE)

set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(. ${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${UTHASH_INCLUDE_DIR})
# A stack is captured from a frame's address, so that frame must outlive the call.
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-fno-plt;-fno-optimize-sibling-calls>")

# Valgrind 3.19 gives up on a program that loads clang's DWARF 5.
add_compile_options($<$<COMPILE_LANG_AND_ID:C,Clang>:-fdebug-default-version=4>)

function(add_public_library name)
  add_library(${name} SHARED ${ARGN})
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_definitions(${name} PRIVATE HASH_NONFATAL_OOM=1)
  # Never unloaded: signal, fork, thread and exit handlers point into it.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS registry/*.c trace/*.c check/*.c hooks/*.c)
add_public_library(functrace-hooks ${sources})
add_library(functrace::hooks ALIAS functrace-hooks)
set_target_properties(functrace-hooks PROPERTIES EXPORT_NAME hooks)
target_compile_definitions(functrace-hooks PRIVATE
                           COMMAND_FROM_LIBRARY="${library_to_bin}/functrace")
target_include_directories(functrace-hooks SYSTEM PRIVATE ${unwind_INCLUDE_DIRS})
target_link_libraries(functrace-hooks PRIVATE PkgConfig::xxhash)
find_path(VALGRIND_INCLUDE_DIR valgrind/memcheck.h)
if(NOT VALGRIND_INCLUDE_DIR)
  message(STATUS "No valgrind/memcheck.h: Valgrind will not be told where this build's arrays are")
endif()
target_compile_definitions(functrace-hooks PRIVATE HAVE_VALGRIND=$<BOOL:${VALGRIND_INCLUDE_DIR}>)

file(GLOB sources CONFIGURE_DEPENDS device/*.c cpu/*.c array/*.c ops/*.c)
list(FILTER sources EXCLUDE REGEX "/cpu/kernels\\.c$")
add_public_library(functrace ${sources})
add_library(functrace::functrace ALIAS functrace)
set_target_properties(functrace PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_definitions(functrace PRIVATE CUDA_MODULE="functrace/cuda.so")
target_link_libraries(functrace PUBLIC functrace-hooks
                      PRIVATE OpenMP::OpenMP_C PkgConfig::blas PkgConfig::jansson mvec m)

set(kernel_optimisation -O3)
if(FUNCTRACE_SANITIZE)
  set(kernel_optimisation -O1)
endif()
set(flags_sse2 "")
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512)
foreach(set sse2 avx2 avx512)
  add_library(kernels-${set} OBJECT cpu/kernels.c)
  target_compile_definitions(kernels-${set} PRIVATE KERNELS=kernels_${set})
  # None of these changes a value. With no contraction, plain arithmetic is the same in each set.
  target_compile_options(kernels-${set} PRIVATE ${flags_${set}} -fopenmp-simd -fno-math-errno
                         -fno-trapping-math -ffp-contract=off
                         $<$<C_COMPILER_ID:Clang>:-fveclib=libmvec -Wno-pass-failed>
                         ${kernel_optimisation} -g1)
  target_link_libraries(functrace PRIVATE kernels-${set})
endforeach()
set_source_files_properties(cpu/staging.c cpu/take.c PROPERTIES COMPILE_OPTIONS -O3)
# So that its clean-up runs when a C++ exception leaves a kernel.
set_source_files_properties(ops/user_code.c PROPERTIES COMPILE_OPTIONS -fexceptions)
# glibc 2.36 shifts into the sign bit in <sys/platform/x86.h>.
set_source_files_properties(cpu/backend.c check/patterns.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=shift-base)

if(CMAKE_CUDA_COMPILER AND FUNCTRACE_CUDA)
  file(GLOB sources CONFIGURE_DEPENDS cuda/*.cu)
  add_library(functrace-cuda MODULE ${sources})
  target_compile_options(functrace-cuda PRIVATE --fmad=false)
  target_link_libraries(functrace-cuda PRIVATE functrace-hooks CUDA::cublas CUDA::cusolver)
  set_target_properties(functrace-cuda PROPERTIES PREFIX "" OUTPUT_NAME cuda
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/functrace
                        INSTALL_RPATH "$ORIGIN/..;${CUDAToolkit_LIBRARY_DIR}")
endif()

file(GLOB sources CONFIGURE_DEPENDS report/*.c)
add_library(functrace-report STATIC ${sources} trace/describe.c trace/describe_finding.c
            trace/rules.c trace/census.c)
target_include_directories(functrace-report PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(functrace-report PUBLIC PkgConfig::reader PkgConfig::xxhash -l:libstdc++.so.6 m)
file(GLOB page CONFIGURE_DEPENDS report/page/*)
set_source_files_properties(report/html_page.c PROPERTIES OBJECT_DEPENDS "${page}"
                            COMPILE_DEFINITIONS PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/report/page")
