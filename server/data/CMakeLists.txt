find_package(Arrow CONFIG REQUIRED)
find_package(Parquet CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
# The toolchain's iconv.h is GNU libiconv's, and hides the C library's.
set(Iconv_IS_BUILT_IN FALSE)
find_package(Iconv REQUIRED)

insitu_library(
  insitu_data
  SOURCES csv_cell.cc
          csv_file.cc
          csv_layout.cc
          csv_reader.cc
          csv_types.cc
          dataset.cc
          file_bytes.cc
          input_cache.cc
          missing_codes.cc
          parquet_chunk.cc
          parquet_column.cc
          parquet_file.cc
          parquet_scan.cc
          partitioner.cc
          problem.cc
          text_stream.cc
  PUBLIC insitu_types
  PRIVATE Arrow::arrow_shared Parquet::parquet_shared Iconv::Iconv
          OpenSSL::Crypto)

add_subdirectory(pool)
