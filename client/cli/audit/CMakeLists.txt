file(GLOB sources CONFIGURE_DEPENDS *.cc)
insitu_commands(
  insitu_audit_commands
  SOURCES ${sources}
  PRIVATE insitu_audit insitu_config)
