include(CMakePackageConfigHelpers)

install(TARGETS functrace functrace-hooks EXPORT functrace)
install(TARGETS functrace-command)
if(TARGET functrace-cuda)
  install(TARGETS functrace-cuda DESTINATION ${CMAKE_INSTALL_LIBDIR}/functrace)
endif()
install(DIRECTORY include/ TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/functrace)
install(EXPORT functrace NAMESPACE functrace:: FILE functrace-config.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(functrace-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/functrace-config-version.cmake DESTINATION ${package_folder})

# The paths are relative to the file, so that `cmake --install --prefix` works.
file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(libraries "")
foreach(package functrace-hooks functrace)
  string(PREPEND libraries " -l${package}")
  configure_file(cmake/package.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
