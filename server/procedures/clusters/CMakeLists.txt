insitu_library(
  insitu_clusters
  SOURCES clusters.cc kmeans.cc pca.cc
  PRIVATE insitu_procedure insitu_summaries)
target_compile_options(insitu_clusters PRIVATE -O1)
