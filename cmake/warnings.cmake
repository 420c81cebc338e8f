# The warnings that lstd's own code is built with. Users' targets never get them.
add_library(lstd_warnings INTERFACE)
if(MSVC)
  target_compile_options(lstd_warnings INTERFACE /W3 /permissive- $<$<BOOL:${LSTD_WERROR}>:/WX>)
else()
  target_compile_options(lstd_warnings INTERFACE -Wall -Wextra $<$<BOOL:${LSTD_WERROR}>:-Werror>)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.[12]")
  # These releases wrongly warn about their own AVX-512 intrinsics.
  target_compile_options(lstd_warnings INTERFACE -Wno-maybe-uninitialized -Wno-uninitialized)
endif()
