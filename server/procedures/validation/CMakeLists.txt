insitu_library(
  insitu_validation
  SOURCES validation.cc
  PRIVATE insitu_design insitu_procedure)
target_compile_options(insitu_validation PRIVATE -O1)
