insitu_protocol(insitu_audit_proto internal/audit)

insitu_library(
  insitu_audit
  SOURCES audit_line.cc audit_log.cc audit_reader.cc audit_verifier.cc
          segment_writer.cc
  PUBLIC insitu_audit_proto insitu_base
  PRIVATE utf8_range::utf8_validity)
