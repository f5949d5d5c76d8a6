insitu_library(
  insitu_aggregation
  SOURCES addends.cc exact_number.cc key_ring.cc masks.cc ring.cc
  PUBLIC insitu_engine insitu_pki insitu_proto
  PRIVATE OpenSSL::Crypto absl::check)
