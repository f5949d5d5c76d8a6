insitu_protocol(insitu_approval_proto internal/approval)

insitu_library(
  insitu_approvals
  SOURCES approval_hash.cc approval_store.cc expressions.cc stage_text.cc
  PUBLIC insitu_approval_proto insitu_program
  PRIVATE utf8_range::utf8_validity)
