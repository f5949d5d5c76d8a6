# The builds of scripts/sanitize and scripts/fuzz, which need Clang. Only our own
# code is instrumented: the libraries come prebuilt.
set(INSITU_SANITIZER "" CACHE STRING "address (with UBSan and libFuzzer's coverage) or thread")
if(NOT INSITU_SANITIZER)
  return()
elseif(INSITU_SANITIZER STREQUAL address)
  # vptr needs the type information that some of the libraries hide.
  set(sanitizer_flags -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr
                      -fno-sanitize-recover=all)
elseif(INSITU_SANITIZER STREQUAL thread)
  set(sanitizer_flags -fsanitize=thread)
else()
  message(FATAL_ERROR "INSITU_SANITIZER is address or thread, not ${INSITU_SANITIZER}")
endif()

set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG -gline-tables-only -fno-omit-frame-pointer")
add_compile_options(
  ${sanitizer_flags}
  # GCC 14 built the libraries, and names some templates as Clang 17 did.
  -fclang-abi-compat=17
  "SHELL:-include ${PROJECT_SOURCE_DIR}/tests/sanitizers/prebuilt_layouts.h")
add_link_options(${sanitizer_flags})
