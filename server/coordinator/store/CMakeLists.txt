find_package(SQLite3 REQUIRED)

insitu_protocol(insitu_stored_job_proto internal/stored_job)

insitu_library(
  insitu_store
  SOURCES database.cc job_store.cc member_store.cc schema.cc step_journal.cc
          stored_outcome.cc
  PUBLIC insitu_program
  PRIVATE SQLite3::SQLite3)
