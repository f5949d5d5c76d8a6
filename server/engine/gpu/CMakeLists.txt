insitu_library(
  insitu_gpu
  SOURCES device_array.cc device_kernels.cc device_layout.cc device_pass.cc
          device_reductions.cc gpu.cc resident_inputs.cc
  PUBLIC insitu_engine
  PRIVATE ${CMAKE_DL_LIBS})
