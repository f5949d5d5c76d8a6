insitu_library(
  insitu_pki
  SOURCES certificate.cc identity.cc identity_folder.cc pem.cc trust.cc
  PUBLIC insitu_base OpenSSL::Crypto
  PRIVATE utf8_range::utf8_validity)
target_compile_options(insitu_pki PRIVATE -O1)

# Only the command line issues certificates.
insitu_protocol(insitu_issued_certificates internal/issued_certificates)
insitu_library(
  insitu_authority
  SOURCES authority.cc issuing.cc
  PUBLIC insitu_pki
  PRIVATE insitu_issued_certificates)
target_compile_options(insitu_authority PRIVATE -O0 -U_FORTIFY_SOURCE)
