insitu_library(
  insitu_survival
  SOURCES cox.cc kaplan_meier.cc product_limit.cc survival.cc
  PRIVATE insitu_design insitu_procedure)
target_compile_options(insitu_survival PRIVATE -O1)
