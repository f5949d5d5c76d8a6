#include "server/data/pool/pool_files.h"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "common/base/errors.h"
#include "server/data/pool/file_reader.h"
#include "server/data/pool/listing.h"
#include "server/data/pool/roots.h"
#include "server/data/pool/table_writer.h"

namespace insitu {
namespace {

constexpr size_t kMaxTokenDigits = 64;
constexpr size_t kMaxStagedNameBytes = 200;

absl::Status CheckStagedNames(const std::vector<std::string>& files) {
  absl::flat_hash_set<std::string_view> seen;
  for (const std::string& file : files) {
    const bool plain = std::ranges::all_of(
        file, [](char c) { return absl::ascii_isgraph(c) && c != '/'; });
    if (file.empty() || file.size() > kMaxStagedNameBytes || !plain ||
        !seen.insert(file).second) {
      return PlanError("a part needs a plain name of its own");
    }
  }
  return absl::OkStatus();
}

class RootedFiles final : public PoolFiles {
 public:
  RootedFiles(Roots roots, std::string scratch)
      : roots_(std::move(roots)), reader_(roots_, std::move(scratch)) {}

  absl::StatusOr<std::vector<internal::PoolFile>> List(
      const internal::ListFiles& request, const StopToken& stop) override {
    auto files = ListPattern(roots_, request, stop);
    RETURN_IF_ERROR(WithPrefix(
        files.status(), absl::StrCat("cannot read `", request.pattern(), "`")));
    return files;
  }

  absl::StatusOr<internal::FileLayout> Inspect(
      const internal::InspectFile& request, const StopToken& stop) override {
    return reader_.Inspect(request, stop);
  }

  absl::StatusOr<std::unique_ptr<PartitionSource>> Read(
      const internal::FilePart& part, const std::vector<ColumnSchema>& columns,
      std::vector<ColumnRead> reads, const StopToken& stop) override {
    return reader_.Read(part, columns, std::move(reads), stop);
  }

  absl::Status CheckUnchanged(const internal::PoolFile& file) override {
    return reader_.CheckUnchanged(file);
  }

  absl::Status Apply(const internal::OutputStep& step) override {
    return WithPrefix(RunStep(step), absl::StrCat("cannot write `",
                                                  step.folder().path(), "`"));
  }

  absl::StatusOr<std::unique_ptr<TableWriter>> Write(
      const internal::OutputFolder& folder, const std::string& file,
      const std::vector<ColumnSchema>& columns) override {
    return StartTable(
        CreatePart(folder, file), WrittenFormat::kParquet, columns,
        absl::StrCat("cannot write `", folder.path(), "` (part ", file, ")"));
  }

 private:
  struct Output {
    Store* store = nullptr;
    StagedFolder folder;
  };

  absl::StatusOr<Output> FindOutput(
      const internal::OutputFolder& folder) const {
    const std::string& token = folder.token();
    if (token.empty() || token.size() > kMaxTokenDigits ||
        !std::ranges::all_of(token, absl::ascii_isxdigit)) {
      return PlanError("its token must be 1 to ", kMaxTokenDigits,
                       " hexadecimal digits");
    }
    ASSIGN_OR_RETURN(const RootedPath path, roots_.Resolve(folder.path()));
    if (!path.writable) return roots_.ReadOnlyError(path);
    if (path.is_root) return DataError("it is a root; name a folder in it");
    std::error_code error;
    if (folder.overwrite() && !path.store->is_remote() &&
        std::filesystem::is_symlink(path.shown, error)) {
      return DataError("it is a link to `", path.real,
                       "`; to overwrite that folder, name it");
    }
    return Output{path.store, {path.real, token, folder.overwrite()}};
  }

  absl::Status RunStep(const internal::OutputStep& step) const {
    ASSIGN_OR_RETURN(const Output output, FindOutput(step.folder()));
    const std::vector<std::string> files(step.files().begin(),
                                         step.files().end());
    switch (step.kind()) {
      case internal::OutputStep::KIND_BEGIN:
        return output.store->Begin(output.folder);
      case internal::OutputStep::KIND_COMMIT:
        RETURN_IF_ERROR(CheckStagedNames(files));
        return output.store->Commit(output.folder, files);
      case internal::OutputStep::KIND_ABORT:
        return output.store->Abort(output.folder);
      default:
        return PlanError("the step is of an unknown kind");
    }
  }

  absl::StatusOr<std::unique_ptr<PendingFile>> CreatePart(
      const internal::OutputFolder& folder, const std::string& file) const {
    ASSIGN_OR_RETURN(const Output output, FindOutput(folder));
    RETURN_IF_ERROR(CheckStagedNames({file}));
    return output.store->Create(output.folder, file);
  }

  const Roots roots_;
  PoolFileReader reader_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PoolFiles>> PoolFiles::Create(
    const std::vector<PoolRoot>& roots, const std::string& scratch) {
  ASSIGN_OR_RETURN(Roots opened, Roots::Open(roots));
  std::error_code error;
  const std::string temporary = std::filesystem::temp_directory_path(error);
  return std::make_unique<RootedFiles>(
      std::move(opened),
      scratch.empty() ? (error ? "/tmp" : temporary) : scratch);
}

}  // namespace insitu
