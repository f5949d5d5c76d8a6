find_package(Arrow CONFIG REQUIRED)
find_package(Parquet CONFIG REQUIRED)

insitu_test(
  insitu_data_test
  SOURCES csv_refusal_test.cc
          csv_test.cc
          dataset_test.cc
          harmonising_test.cc
          input_cache_test.cc
          parquet_test.cc
          shared_data_test.cc
          test_files.cc
  PRIVATE insitu_data absl::log_sink_registry Arrow::arrow_shared
          Parquet::parquet_shared)

insitu_test(
  insitu_pool_files_test
  SOURCES pool_listing_test.cc pool_reading_test.cc pool_writing_test.cc
  PRIVATE insitu_pool_files)
