insitu_library(
  insitu_pool_files
  SOURCES file_reader.cc
          folder_columns.cc
          listing.cc
          local_store.cc
          memory_table.cc
          pool_files.cc
          remote_bytes.cc
          roots.cc
          s3_store.cc
          store.cc
          table_writer.cc
  PUBLIC insitu_types insitu_pool_proto
  PRIVATE insitu_data Arrow::arrow_shared Parquet::parquet_shared)
