find_package(doctest CONFIG REQUIRED)

add_executable(lstd_tests checkpoints.cpp errors.cpp estimator.cpp inputs.cpp td.cpp main.cpp)
target_link_libraries(lstd_tests PRIVATE lstd::lstd lstd_warnings doctest::doctest)
target_compile_definitions(lstd_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
if(NOT MSVC)
  # Stricter than the bindings need, since users compile the headers with their own flags.
  target_compile_options(lstd_tests PRIVATE -Wpedantic -Wshadow -Wconversion -Wold-style-cast)
endif()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_sources(lstd_tests PRIVATE heap.cpp allocations.cpp)
  target_link_options(lstd_tests PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
endif()

# As one translation unit, each estimator is compiled once.
set_target_properties(lstd_tests PROPERTIES UNITY_BUILD ON CXX_EXTENSIONS OFF CXX_STANDARD 17)
set_source_files_properties(main.cpp allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_test(NAME lstd_tests COMMAND lstd_tests)
