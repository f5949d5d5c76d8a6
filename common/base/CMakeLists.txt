insitu_library(
  insitu_base
  SOURCES durable_file.cc errors.cc resources.cc sha256.cc thread_pool.cc
          unnamed_file.cc
  PRIVATE OpenSSL::Crypto)
