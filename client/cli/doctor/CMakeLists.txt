insitu_commands(
  insitu_doctor_commands
  SOURCES data_command.cc diagnosis.cc doctor_command.cc handshake.cc report.cc
          route.cc
  PRIVATE insitu_config absl::log_globals OpenSSL::SSL)
