# Defines lstd::lstd.
include(CMakeFindDependencyMacro)
if(NOT TARGET Eigen3::Eigen)
  find_dependency(Eigen3 CONFIG PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
endif()
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/lstdTargets.cmake")
