insitu_library(insitu_base SOURCES durable_file.cc errors.cc resources.cc thread_pool.cc)
