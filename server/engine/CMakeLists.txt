# cuda/ is a project of its own, built with nvcc.
find_package(hwy CONFIG REQUIRED)
find_library(OPENBLAS_LIBRARY openblas REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc kernels/*.cc)
file(GLOB simd_sources CONFIGURE_DEPENDS kernels/simd*.cc)
insitu_library(
  insitu_engine
  SOURCES ${sources}
  PUBLIC insitu_ops
  PRIVATE hwy::hwy ${OPENBLAS_LIBRARY})
# Integers wrap, as in NumPy.
target_compile_options(insitu_engine PRIVATE -fwrapv -fno-math-errno)
# Highway includes the simd files once for each CPU target, and cell_sums.cc
# and sums.cc have plain loops for the compiler to vectorise.
set_source_files_properties(${simd_sources}
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(kernels/cell_sums.cc kernels/sums.cc
                            PROPERTIES COMPILE_OPTIONS -O3)
