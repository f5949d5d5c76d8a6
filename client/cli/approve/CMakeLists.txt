insitu_commands(
  insitu_approve_commands
  SOURCES approve_command.cc
  PRIVATE insitu_approvals insitu_config)
