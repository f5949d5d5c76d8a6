insitu_library(
  insitu_ops
  SOURCES attributes.cc catalogue.cc categories.cc cell_ops.cc cluster_ops.cc
          column_ops.cc conversion_ops.cc elementwise_ops.cc glm_ops.cc graph.cc
          group_ops.cc indexing_ops.cc lazy_table.cc lazy_table_reads.cc
          linear_algebra_ops.cc lowering.cc model_ops.cc movable.cc
          movable_slices.cc numerics_ops.cc op_def.cc pool_ops.cc
          pooled_schema.cc qr_ops.cc quantile_ops.cc reduction_ops.cc
          shape_ops.cc shape_rules.cc survival_ops.cc table_ops.cc times.cc
          unreadable_columns.cc
  PUBLIC insitu_types)
