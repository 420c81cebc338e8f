cmake_minimum_required(VERSION 3.18...4.0)
project(lstd VERSION 0.1.0 LANGUAGES CXX)

string(COMPARE EQUAL "${PROJECT_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}" is_top_level)
option(LSTD_INSTALL "Install the headers and the CMake package" ${is_top_level})
option(LSTD_BUILD_PYTHON "Build the Python extension modules" OFF)
option(LSTD_BUILD_TESTS "Build the C++ tests (needs doctest)" OFF)
option(LSTD_WERROR "Treat warnings in lstd's own targets as errors" OFF)

if(NOT TARGET Eigen3::Eigen)
  # The suffix finds the Eigen that pip installs.
  find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
endif()
find_package(Threads REQUIRED)

add_library(lstd INTERFACE)
add_library(lstd::lstd ALIAS lstd)
target_include_directories(lstd INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>)
target_compile_features(lstd INTERFACE cxx_std_17)
target_link_libraries(lstd INTERFACE Eigen3::Eigen Threads::Threads)
# The headers' comments have Greek letters, which MSVC would read in the local code page.
target_compile_options(lstd INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,MSVC>:/utf-8>)

if(LSTD_INSTALL)
  include(cmake/install.cmake)
endif()

if(LSTD_BUILD_PYTHON OR LSTD_BUILD_TESTS)
  include(cmake/warnings.cmake)
endif()
if(LSTD_BUILD_PYTHON)
  add_subdirectory(cpp/bindings)
endif()
if(LSTD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(cpp/tests)
endif()
