insitu_library(
  insitu_summaries
  SOURCES summaries.cc
  PRIVATE insitu_design insitu_procedure)
target_compile_options(insitu_summaries PRIVATE -O1)
