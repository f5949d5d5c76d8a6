insitu_library(
  insitu_clusters
  SOURCES clusters.cc
  PRIVATE insitu_design insitu_procedure)
target_compile_options(insitu_clusters PRIVATE -O1)
