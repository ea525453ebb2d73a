add_compile_options(-O2 -g -fomit-frame-pointer)

foreach(program lifetime add fashion memory)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE network)
endforeach()

# The sanitizers get the frame pointers that their fast stacks need, and so does their baseline.
function(add_peer name)
  add_executable(lifetime-${name} lifetime.c)
  target_compile_definitions(lifetime-${name} PRIVATE WITH_MALLOC)
  target_compile_options(lifetime-${name} PRIVATE ${ARGN})
  target_link_options(lifetime-${name} PRIVATE ${ARGN})
endfunction()
add_peer(malloc)
add_peer(framed -fno-omit-frame-pointer)
add_peer(asan -fno-omit-frame-pointer -fsanitize=address)
add_peer(lsan -fno-omit-frame-pointer -fsanitize=leak)
