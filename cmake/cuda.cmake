# Turns the CUDA language on if nvcc is present.
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "No nvcc: building without the CUDA module")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Machine code for the common GPUs, and PTX from which the driver serves any other.
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90-real CACHE STRING "GPUs to build for")
endif()
enable_language(CXX)
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
set(CMAKE_CUDA_STANDARD 17)

list(JOIN warnings "," host_warnings)
string(REGEX REPLACE ",-Wshadow|,-Wundef" "" host_warnings "${host_warnings}")
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${host_warnings}>")
if(FUNCTRACE_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()
