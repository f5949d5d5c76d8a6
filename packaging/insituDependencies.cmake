# Where this tree keeps the libraries that libinsitu.so was built with.
get_filename_component(_insitu_libraries "${CMAKE_CURRENT_LIST_DIR}/../../insitu/lib" ABSOLUTE)
set(_insitu_absl "${_insitu_libraries}/cmake/absl")
# The compiler's own may be older than they need.
set(_insitu_cxx_library "${_insitu_libraries}/libstdc++.so.6")
