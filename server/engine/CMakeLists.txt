# cuda/ is a project of its own, built with nvcc.
find_package(hwy CONFIG REQUIRED)
find_library(OPENBLAS_LIBRARY openblas REQUIRED)

set(simd_sources
    kernels/simd.cc kernels/simd_columns.cc kernels/simd_extended.cc
    kernels/simd_nearest.cc)
insitu_library(
  insitu_engine
  SOURCES combiner.cc kernel.cc kernels/cell.cc kernels/cell_sums.cc
          kernels/cluster.cc kernels/column.cc kernels/conversion.cc
          kernels/cox_stratum.cc kernels/elementwise.cc kernels/extended.cc
          kernels/extremes.cc kernels/factorisations.cc kernels/fold.cc
          kernels/glm.cc kernels/gram_batch.cc kernels/group_sum.cc
          kernels/layout.cc kernels/loops.cc
          kernels/matmul.cc kernels/model.cc kernels/pool.cc kernels/qr.cc
          kernels/quantile.cc kernels/scaled_gram.cc ${simd_sources}
          kernels/sums.cc kernels/survival.cc local_values.cc non_finite.cc
          pass_costs.cc row_pass.cc site_combiner.cc support.cc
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
