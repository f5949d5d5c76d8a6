find_package(Arrow CONFIG REQUIRED)
find_package(Parquet CONFIG REQUIRED)
# The toolchain's iconv.h is GNU libiconv's, and hides the C library's.
set(Iconv_IS_BUILT_IN FALSE)
find_package(Iconv REQUIRED)

insitu_library(
  insitu_data
  SOURCES arrow_columns.cc
          arrow_file.cc
          cell_converter.cc
          cell_text.cc
          column_settings.cc
          csv_cell.cc
          csv_file.cc
          csv_layout.cc
          csv_reader.cc
          csv_survey.cc
          csv_types.cc
          data_report.cc
          dataset.cc
          date_format.cc
          file_bytes.cc
          folder_listing.cc
          folder_table.cc
          harmonised_file.cc
          input_cache.cc
          missing_codes.cc
          parquet_chunk.cc
          parquet_column.cc
          parquet_file.cc
          parquet_scan.cc
          partitioner.cc
          problem.cc
          site_file.cc
          text_stream.cc
  PUBLIC insitu_types
  PRIVATE Arrow::arrow_shared Parquet::parquet_shared Iconv::Iconv)

add_subdirectory(pool)
