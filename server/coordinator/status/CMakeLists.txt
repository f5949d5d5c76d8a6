# Puts the status page's files into the program, as they are.
set(type.html text/html)
set(type.css text/css)
set(type.js text/javascript)
set(type.svg image/svg+xml)
foreach(name index.html status.css icon.svg elements.js job.js overview.js
             status.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS web/${name})
  file(READ web/${name} text)
  cmake_path(GET name EXTENSION extension)
  string(REPLACE index.html "" path /${name})
  string(APPEND entries "{\"${path}\", \"${type${extension}}; charset=utf-8\", "
         "R\"insitu(${text})insitu\"},\n")
endforeach()
configure_file(status_page_files.h.in generated/status_page_files.h @ONLY)

# The jobs' records are part of insitu_coordinator, which writes them.
insitu_library(
  insitu_status_page
  SOURCES status_json.cc status_views.cc
  PUBLIC insitu_coordinator)
target_include_directories(insitu_status_page SYSTEM
                           PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
# It answers a request a second, and JSON's templates are slow to optimise.
target_compile_options(insitu_status_page PRIVATE -O0 -U_FORTIFY_SOURCE)
