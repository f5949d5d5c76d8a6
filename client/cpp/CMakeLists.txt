# What libinsitu.so holds must be position-independent.
foreach(target insitu_proto insitu_base insitu_types insitu_ops insitu_program
               insitu_net)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endforeach()
