add_library(network STATIC network.c)
target_include_directories(network PUBLIC .)
target_link_libraries(network PUBLIC functrace::functrace m)

foreach(example digits faulty)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE network)
endforeach()
