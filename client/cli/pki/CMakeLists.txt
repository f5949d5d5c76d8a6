insitu_commands(
  insitu_pki_commands
  SOURCES pki_commands.cc
  PRIVATE insitu_authority)
