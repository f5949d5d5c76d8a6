insitu_library(
  insitu_text
  SOURCES terminal.cc
  PRIVATE utf8_range::utf8_validity)
