cmake_minimum_required(VERSION 3.18)
project(control_loop CXX)

set(ONNXRUNTIME_ROOT "" CACHE PATH "The folder that holds onnxruntime's include/ and lib/")
find_path(ONNXRUNTIME_INCLUDE onnxruntime_cxx_api.h REQUIRED
  HINTS "${ONNXRUNTIME_ROOT}/include" PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED HINTS "${ONNXRUNTIME_ROOT}/lib")

add_executable(control_loop control_loop.cpp)
target_compile_features(control_loop PRIVATE cxx_std_17)
target_compile_options(control_loop PRIVATE -Wall -Wextra)
target_include_directories(control_loop SYSTEM PRIVATE "${ONNXRUNTIME_INCLUDE}")
target_link_libraries(control_loop PRIVATE "${ONNXRUNTIME_LIBRARY}")

# conda-forge's build needs the newer libstdc++ that lies beside it, and not the compiler's own.
get_filename_component(ONNXRUNTIME_LIBRARY_DIR "${ONNXRUNTIME_LIBRARY}" DIRECTORY)
target_link_directories(control_loop PRIVATE "${ONNXRUNTIME_LIBRARY_DIR}")
