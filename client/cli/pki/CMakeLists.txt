file(GLOB sources CONFIGURE_DEPENDS *.cc)
insitu_commands(
  insitu_pki_commands
  SOURCES ${sources}
  PRIVATE insitu_pki)
