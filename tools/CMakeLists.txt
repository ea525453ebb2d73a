file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(functrace-command ${sources})
target_compile_definitions(functrace-command PRIVATE VERSION="${PROJECT_VERSION}")
target_link_libraries(functrace-command PRIVATE functrace-report functrace)
file(RELATIVE_PATH bin_to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(functrace-command PROPERTIES OUTPUT_NAME functrace
                      RUNTIME_OUTPUT_DIRECTORY ${command_folder}
                      INSTALL_RPATH $ORIGIN/${bin_to_library})
