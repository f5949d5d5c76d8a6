insitu_commands(
  insitu_audit_commands
  SOURCES audit_commands.cc audit_listing.cc
  PRIVATE insitu_audit insitu_config)
