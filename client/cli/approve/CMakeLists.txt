file(GLOB sources CONFIGURE_DEPENDS *.cc)
insitu_commands(
  insitu_approve_commands
  SOURCES ${sources}
  PRIVATE insitu_approvals insitu_config)
