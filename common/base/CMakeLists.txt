insitu_library(insitu_base SOURCES errors.cc resources.cc thread_pool.cc)
