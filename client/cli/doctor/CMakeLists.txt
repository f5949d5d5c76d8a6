insitu_commands(
  insitu_doctor_commands
  SOURCES diagnosis.cc doctor_command.cc handshake.cc report.cc route.cc
  PRIVATE insitu_config absl::log_globals OpenSSL::SSL)
