insitu_library(
  insitu_base
  SOURCES durable_file.cc errors.cc resources.cc sha256.cc thread_pool.cc
          unnamed_file.cc utf8.cc
  PRIVATE OpenSSL::Crypto utf8_range::utf8_validity)
