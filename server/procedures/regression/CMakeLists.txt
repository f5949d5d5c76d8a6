insitu_library(
  insitu_regression
  SOURCES regression.cc
  PRIVATE insitu_design insitu_procedure)
target_compile_options(insitu_regression PRIVATE -O1)
