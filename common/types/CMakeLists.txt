insitu_library(
  insitu_types
  SOURCES column.cc column_spelling.cc dtype.cc shape.cc tensor.cc value.cc
  PUBLIC insitu_base)
