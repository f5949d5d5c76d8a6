find_package(Eigen3 CONFIG REQUIRED)
find_path(BOOST_MATH_HEADERS boost/math/distributions/normal.hpp REQUIRED)

insitu_library(
  insitu_procedure
  SOURCES inference.cc options.cc procedure.cc recording.cc results.cc
  PUBLIC insitu_ops Eigen3::Eigen
  PRIVATE protobuf::libprotobuf)
target_include_directories(insitu_procedure SYSTEM PRIVATE ${BOOST_MATH_HEADERS})
# The rows are the sites' work, so only compile time is at stake here.
target_compile_options(insitu_procedure PRIVATE -O1)

insitu_library(insitu_procedures SOURCES catalogue.cc PUBLIC insitu_procedure)
add_subdirectory(design)
foreach(family clusters regression summaries survival validation)
  add_subdirectory(${family})
  target_link_libraries(insitu_procedures PRIVATE insitu_${family})
endforeach()
