insitu_library(
  insitu_design
  SOURCES coding.cc design.cc levels.cc terms.cc
  PUBLIC insitu_procedure)
target_compile_options(insitu_design PRIVATE -O1)
