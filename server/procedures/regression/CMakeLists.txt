insitu_library(
  insitu_regression
  SOURCES diagnosis.cc factor.cc model.cc newton.cc programs.cc regression.cc steps.cc
  PRIVATE insitu_design insitu_procedure)
target_compile_options(insitu_regression PRIVATE -O1)
