#ifndef TESTS_SERVER_DATA_POOL_FILES_FIXTURE_H_
#define TESTS_SERVER_DATA_POOL_FILES_FIXTURE_H_

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "common/base/errors.h"
#include "server/data/pool/pool_files.h"
#include "tests/support/matchers.h"
#include "tests/support/scratch_folder.h"

namespace insitu {

inline auto IsDataError(const std::string& path, const std::string& reason) {
  return StatusIs(StatusCode::kFailedPrecondition,
                  testing::AllOf(HasSubstr(path), HasSubstr(reason)));
}

template <typename T>
Column ColumnOf(const ColumnSchema& schema, const std::vector<T>& values) {
  return {schema, Tensor::Vector<T>(values),
          Tensor::Zeros(DType::kBool, {std::ssize(values)}).value()};
}

// The roots are `lake`, which is writable, and `lake/kept`, which is not.
class PoolFilesTest : public testing::Test {
 protected:
  using Strings = std::vector<std::string>;
  using Step = internal::OutputStep;

  PoolFilesTest() {
    std::filesystem::create_directories(lake_ / "kept");
    files_ = PoolFiles::Create({{lake_, true}, {lake_ / "kept"}}).value();
  }

  std::filesystem::path Put(const std::string& name,
                            std::string_view bytes = "x\n1\n") const {
    return scratch_.Write("lake/" + name, bytes);
  }

  absl::StatusOr<std::vector<internal::PoolFile>> List(
      const std::string& pattern, const std::string& format = "csv") const {
    internal::ListFiles request;
    request.set_pattern(pattern);
    request.set_format(format);
    return files_->List(request, never_);
  }

  absl::StatusOr<internal::FileLayout> Inspect(
      const std::string& path, const std::string& format = "csv") const {
    internal::InspectFile request;
    request.mutable_file()->set_path(path);
    request.mutable_options()->set_format(format);
    return files_->Inspect(request, never_);
  }

  // One tensor for each partition.
  absl::StatusOr<std::vector<Tensor>> Read(
      const internal::FilePart& part, const std::vector<ColumnSchema>& columns,
      const ColumnRead& read) const {
    ASSIGN_OR_RETURN(const auto source,
                     files_->Read(part, columns, {read}, never_));
    std::vector<Tensor> tensors;
    while (true) {
      ASSIGN_OR_RETURN(const auto partition, source->Next());
      if (!partition) return tensors;
      tensors.push_back(partition->reads[0]);
    }
  }

  static internal::OutputFolder Folder(const std::string& path,
                                       const std::string& token = "a1",
                                       bool overwrite = false) {
    internal::OutputFolder folder;
    folder.set_path(path);
    folder.set_token(token);
    folder.set_overwrite(overwrite);
    return folder;
  }

  absl::Status Apply(Step::Kind kind, const internal::OutputFolder& folder,
                     const Strings& parts = {}) const {
    Step step;
    step.set_kind(kind);
    *step.mutable_folder() = folder;
    step.mutable_files()->Add(parts.begin(), parts.end());
    return files_->Apply(step);
  }

  absl::Status WritePart(const internal::OutputFolder& folder,
                         const std::string& file, const Column& column) const {
    ASSIGN_OR_RETURN(const auto writer,
                     files_->Write(folder, file, {column.schema}));
    RETURN_IF_ERROR(writer->Append({{column}}));
    return writer->Finish();
  }

  absl::Status WriteFolder(const internal::OutputFolder& folder,
                           const Column& column) const {
    RETURN_IF_ERROR(Apply(Step::KIND_BEGIN, folder));
    RETURN_IF_ERROR(WritePart(folder, "only", column));
    return Apply(Step::KIND_COMMIT, folder, {"only"});
  }

  Strings NamesIn(const std::string& folder) const {
    Strings names;
    for (const auto& entry :
         std::filesystem::directory_iterator(lake_ / folder)) {
      names.push_back(entry.path().filename());
    }
    std::ranges::sort(names);
    return names;
  }

  const ColumnSchema x_ = {"x", ColumnKind::kInteger, "int64"};
  const ScratchFolder scratch_;
  const std::filesystem::path lake_ = scratch_.path() / "lake";
  const StopToken never_;
  std::unique_ptr<PoolFiles> files_;
};

}  // namespace insitu

#endif  // TESTS_SERVER_DATA_POOL_FILES_FIXTURE_H_
