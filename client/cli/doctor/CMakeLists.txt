file(GLOB sources CONFIGURE_DEPENDS *.cc)
insitu_commands(
  insitu_doctor_commands
  SOURCES ${sources}
  PRIVATE insitu_config OpenSSL::SSL)
