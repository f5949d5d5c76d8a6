// Files for tests to read, and ways to look at what was read.
#ifndef TESTS_SERVER_DATA_TEST_FILES_H_
#define TESTS_SERVER_DATA_TEST_FILES_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gtest/gtest.h"
#include "server/data/dataset.h"
#include "tests/support/scratch_folder.h"

namespace insitu {

// Gives each test a folder of its own.
class FileTest : public testing::Test {
 protected:
  std::filesystem::path Write(std::string_view bytes,
                              std::string_view name = "table.csv") const {
    return folder_.Write(name, bytes);
  }

  // Describe() of a file with those bytes.
  std::string ReadCsv(std::string_view bytes,
                      DatasetOptions options = {}) const;

  const std::filesystem::path& folder() const { return folder_.path(); }

 private:
  ScratchFolder folder_;
};

// These throw, and so fail the test, if a call fails.
std::shared_ptr<const Dataset> MustOpen(const DatasetOptions& options);
std::vector<Partition> Drain(PartitionSource& source);
Tensor ReadAll(const Dataset& dataset, const ColumnRead& read);

template <typename T>
std::vector<T> ReadAs(const Dataset& dataset, const ColumnRead& read) {
  const Tensor tensor = ReadAll(dataset, read);
  return std::vector<T>(tensor.data<T>(), tensor.data<T>() + tensor.size());
}

// "a:int64[1 _] b:string[x y]", where _ is missing; or the first error, as
// "FAILED_PRECONDITION: ...".
std::string Describe(const DatasetOptions& options);

std::string Repeat(std::string_view text, int64_t times);
std::string ContentsOf(const std::filesystem::path& path);

}  // namespace insitu

#endif  // TESTS_SERVER_DATA_TEST_FILES_H_
