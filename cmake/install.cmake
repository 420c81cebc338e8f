# The headers and the package that find_package(lstd) reads. Both may be moved after installing.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/lstd)
# Before 1.0, a new minor version may break the interface.
write_basic_package_version_file(lstdConfigVersion.cmake
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

install(DIRECTORY cpp/include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS lstd EXPORT lstdTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT lstdTargets NAMESPACE lstd:: DESTINATION ${package_dir})
install(FILES cmake/lstdConfig.cmake ${PROJECT_BINARY_DIR}/lstdConfigVersion.cmake
  DESTINATION ${package_dir})
