# Built and run by ../embedded.py. Each size is a program of its own, as it would be in a simulator.
cmake_minimum_required(VERSION 3.18...4.0)
project(lstd_embedded_benchmark LANGUAGES CXX)

add_subdirectory(../.. lstd)

foreach(size IN LISTS SIZES)
  add_executable(step_${size} step.cpp)
  target_compile_definitions(step_${size} PRIVATE BENCH_SIZE=${size})
  target_compile_options(step_${size} PRIVATE -march=native)
  target_link_libraries(step_${size} PRIVATE lstd::lstd)
endforeach()
