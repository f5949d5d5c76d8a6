insitu_library(
  insitu_survival
  SOURCES survival.cc
  PRIVATE insitu_design insitu_procedure)
target_compile_options(insitu_survival PRIVATE -O1)
