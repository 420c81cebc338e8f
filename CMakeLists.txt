cmake_minimum_required(VERSION 3.18...4.0)
project(lstd VERSION 0.1.0 LANGUAGES CXX)

option(LSTD_BUILD_PYTHON "Build the Python extension modules" "${SKBUILD}")
option(LSTD_WERROR "Treat warnings in lstd's own targets as errors" OFF)

# The suffix finds the Eigen that pip installs for a wheel build.
find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(Threads REQUIRED)

add_library(lstd INTERFACE)
add_library(lstd::lstd ALIAS lstd)
target_include_directories(lstd INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>)
target_compile_features(lstd INTERFACE cxx_std_17)
target_link_libraries(lstd INTERFACE Eigen3::Eigen Threads::Threads)

add_library(lstd_warnings INTERFACE)
if(MSVC)
  target_compile_options(lstd_warnings INTERFACE /W3 /utf-8 $<$<BOOL:${LSTD_WERROR}>:/WX>)
else()
  target_compile_options(lstd_warnings INTERFACE -Wall -Wextra $<$<BOOL:${LSTD_WERROR}>:-Werror>)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.[12]")
  # These releases wrongly warn about their own AVX-512 intrinsics.
  target_compile_options(lstd_warnings INTERFACE -Wno-maybe-uninitialized -Wno-uninitialized)
endif()

if(LSTD_BUILD_PYTHON)
  add_subdirectory(cpp/bindings)
endif()
