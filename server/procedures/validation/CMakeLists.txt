insitu_library(
  insitu_validation
  SOURCES binning.cc discrimination.cc scores.cc validation.cc
  PRIVATE insitu_design insitu_procedure)
target_compile_options(insitu_validation PRIVATE -O1)
