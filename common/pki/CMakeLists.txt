file(GLOB sources CONFIGURE_DEPENDS *.cc)
insitu_library(
  insitu_pki
  SOURCES ${sources}
  PUBLIC insitu_base
  PRIVATE OpenSSL::Crypto)
