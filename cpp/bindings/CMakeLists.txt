# One extension module for each instruction set; lstd._native picks one at import. They cannot share
# a module, because the linker would merge Eigen's inline functions across instruction sets.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

set(sources
    module.cpp
    lstd.cpp
    td.cpp
    direct.cpp
    records.cpp
    observations.cpp
    batch.cpp
    experiments.cpp
    actions.cpp
)

function(lstd_add_module name)
  pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  target_link_libraries(${name} PRIVATE lstd::lstd lstd_warnings)
  if(CMAKE_BUILD_TYPE STREQUAL "Release" AND SKBUILD AND NOT MSVC)
    pybind11_strip(${name})
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION .)
endfunction()

function(lstd_add_core instruction_set)
  set(name _core_${instruction_set})
  lstd_add_module(${name} ${sources})
  target_compile_definitions(${name} PRIVATE LSTD_MODULE=${name})
  target_compile_options(${name} PRIVATE ${ARGN})
endfunction()

lstd_add_module(_cpu cpu.cpp)
lstd_add_core(baseline) # SSE2 on x86-64, NEON on 64-bit ARM

# Asks the compiler, since CMAKE_SYSTEM_PROCESSOR names the host in some cross builds.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  #if !defined(__x86_64__) && !defined(_M_X64)
  #error
  #endif
  int main() {}" LSTD_TARGETS_X86_64)
if(LSTD_TARGETS_X86_64 AND MSVC)
  lstd_add_core(avx2 /arch:AVX2)
  lstd_add_core(avx512 /arch:AVX512)
elseif(LSTD_TARGETS_X86_64)
  lstd_add_core(avx2 -mavx2 -mfma)
  lstd_add_core(avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl)
endif()
