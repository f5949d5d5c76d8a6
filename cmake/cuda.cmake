# Builds the CUDA back end if the toolkit is present. It is a project of its own,
# made with the system's compiler, which is the one that nvcc supports.
set(cuda_by_default ON)
if(DEFINED ENV{INSITU_CUDA})
  set(cuda_by_default $ENV{INSITU_CUDA})
endif()
option(INSITU_CUDA "Build the CUDA back end if nvcc is found" ${cuda_by_default})
find_program(INSITU_NVCC nvcc PATHS /usr/local/cuda/bin)
if(NOT INSITU_CUDA OR NOT INSITU_NVCC)
  message(STATUS "Not building the CUDA back end")
  return()
endif()

set(cuda_source ${PROJECT_SOURCE_DIR}/server/engine/cuda)
set(cuda_build ${PROJECT_BINARY_DIR}/cuda)
set(cuda_library ${PROJECT_BINARY_DIR}/lib/libinsitu_cuda.so)
file(GLOB cuda_files LIST_DIRECTORIES false ${cuda_source}/*)
add_custom_command(
  OUTPUT ${cuda_library}
  COMMAND ${CMAKE_COMMAND} -S ${cuda_source} -B ${cuda_build} -G ${CMAKE_GENERATOR}
          -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_CUDA_COMPILER=${INSITU_NVCC}
          --log-level=WARNING
  COMMAND ${CMAKE_COMMAND} --build ${cuda_build} --target insitu_cuda --parallel 1
  COMMAND ${CMAKE_COMMAND} -E copy ${cuda_build}/libinsitu_cuda.so ${cuda_library}
  DEPENDS ${cuda_files} ${PROJECT_SOURCE_DIR}/server/engine/device.h
  COMMENT "Building the CUDA back end (INSITU_CUDA=OFF leaves it out)")
add_custom_target(insitu_cuda ALL DEPENDS ${cuda_library})
# The daemons look for it in lib/, beside their own folder.
install(FILES ${cuda_library} DESTINATION lib)
