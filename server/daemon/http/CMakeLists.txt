find_package(httplib CONFIG REQUIRED)

insitu_library(
  insitu_http
  SOURCES connection.cc http_access.cc http_config.cc http_server.cc
  PUBLIC insitu_config
  PRIVATE OpenSSL::SSL)
# Its own target would add compression, and a resolver that can outlive a call.
target_include_directories(
  insitu_http SYSTEM
  PRIVATE $<TARGET_PROPERTY:httplib::httplib,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(insitu_http PRIVATE CPPHTTPLIB_OPENSSL_SUPPORT
                                               CPPHTTPLIB_LISTEN_BACKLOG=64)
# It answers a few requests a second, and cpp-httplib is slow to optimise.
target_compile_options(insitu_http PRIVATE -O0 -U_FORTIFY_SOURCE)
