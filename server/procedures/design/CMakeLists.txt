insitu_library(
  insitu_design
  SOURCES design.cc
  PUBLIC insitu_procedure)
target_compile_options(insitu_design PRIVATE -O1)
