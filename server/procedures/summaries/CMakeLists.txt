insitu_library(
  insitu_summaries
  SOURCES covariance.cc describe.cc description.cc numeric_input.cc
          order_statistics.cc quantile_search.cc summaries.cc tallies.cc
  PUBLIC insitu_procedure
  PRIVATE insitu_design)
target_compile_options(insitu_summaries PRIVATE -O1)
