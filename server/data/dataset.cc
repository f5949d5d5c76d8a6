#include "server/data/dataset.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "server/data/partitioner.h"
#include "server/data/problem.h"
#include "server/data/table_file.h"

namespace insitu {
namespace {

constexpr size_t kPartitionBytes = 16 << 20;

absl::Status CheckRegularFile(const std::filesystem::path& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) {
    if (errno != ENOENT && errno != ENOTDIR) return UnreadableFileError();
    return DataError("the file is missing: its `path` does not exist");
  }
  if (S_ISDIR(file.st_mode)) {
    return DataError("`path` names a directory; it must name one file");
  }
  if (!S_ISREG(file.st_mode)) {
    return DataError(
        "`path` names a pipe or a device; it must name a regular file, which "
        "can be read more than once");
  }
  if (file.st_size == 0) {
    return DataError("the file is empty; check `path`, or export it again");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<TableFile>> OpenTableFile(
    const DatasetOptions& options) {
  RETURN_IF_ERROR(CheckRegularFile(options.path));
  std::ifstream file(options.path, std::ios::binary);
  if (!file) return UnreadableFileError();
  const std::string format = absl::AsciiStrToLower(options.format);
  const FileOpener opener = LocalFileOpener(options.path);
  if (format == "csv") return OpenCsv(options, opener, StopToken());
  if (format == "parquet") return OpenParquet(options, opener);
  if (!format.empty()) return DataError("`format` must be csv or parquet");
  // A CSV header may start with PAR1 too, but not go on with a control byte.
  std::array<char, 5> start{};
  file.read(start.data(), start.size());
  const bool parquet =
      (std::string_view(start.data(), 4) == "PAR1" &&
       absl::ascii_iscntrl(start[4]) && !absl::ascii_isspace(start[4])) ||
      absl::AsciiStrToLower(options.path.extension().string()) == ".parquet";
  return parquet ? OpenParquet(options, opener)
                 : OpenCsv(options, opener, StopToken());
}

// Checks the version after each step, so that no result mixes two files and no
// error blames a file that is half written.
template <typename T>
absl::StatusOr<T> IfUnchanged(const DatasetOptions& options,
                              const std::string& version,
                              absl::StatusOr<T> result) {
  if (Dataset::CurrentVersion(options) != version) result = FileChangedError();
  if (!result.ok()) return Report(options.path, result.status());
  return result;
}

class FileDataset final : public Dataset,
                          public std::enable_shared_from_this<FileDataset> {
 public:
  FileDataset(DatasetOptions options, std::string version,
              std::unique_ptr<TableFile> file)
      : options_(std::move(options)),
        version_(std::move(version)),
        file_(std::move(file)),
        columns_(file_->columns()) {
    std::erase_if(columns_, [&](const ColumnSchema& column) {
      return std::ranges::count(options_.hidden_columns, column.name) > 0;
    });
  }

  const std::string& version() const override { return version_; }
  const std::vector<ColumnSchema>& columns() const override { return columns_; }
  int64_t rows() const override { return file_->rows(); }

  absl::StatusOr<std::unique_ptr<PartitionSource>> Read(
      std::vector<ColumnRead> reads) const override {
    for (const ColumnRead& read : reads) {
      RETURN_IF_ERROR(CheckRead(columns(), read));
    }
    // Before opening too, which would block if the path were now a pipe.
    if (CurrentVersion(options_) != version_) return FileChangedError();
    const Partitioning whole = {.rows = rows(),
                                .partition_rows = PartitionRows(
                                    file_->columns().size(), kPartitionBytes)};
    ASSIGN_OR_RETURN(
        auto partitions,
        IfUnchanged(options_, version_,
                    ReadPartitions(*file_, std::move(reads), whole)));
    return std::make_unique<Source>(shared_from_this(), std::move(partitions));
  }

 private:
  class Source final : public PartitionSource {
   public:
    Source(std::shared_ptr<const FileDataset> dataset,
           std::unique_ptr<PartitionSource> partitions)
        : dataset_(std::move(dataset)), partitions_(std::move(partitions)) {}

    absl::StatusOr<std::optional<Partition>> Next() override {
      RETURN_IF_ERROR(status_);
      auto next = partitions_->Next();
      if (next.ok() && !next->has_value()) return next;
      next =
          IfUnchanged(dataset_->options_, dataset_->version_, std::move(next));
      status_ = next.status();
      return next;
    }

   private:
    const std::shared_ptr<const FileDataset> dataset_;
    const std::unique_ptr<PartitionSource> partitions_;
    absl::Status status_;
  };

  const DatasetOptions options_;
  const std::string version_;
  const std::unique_ptr<TableFile> file_;
  std::vector<ColumnSchema> columns_;  // Those that are not hidden.
};

// With a misspelt name, the column that was meant would be served.
absl::Status CheckHiddenColumns(const DatasetOptions& options,
                                const TableFile& file) {
  for (const std::string& name : options.hidden_columns) {
    if (FindColumn(file.columns(), name).ok()) continue;
    return DataError("`hidden_columns` has `", name,
                     "`, and no column has exactly that name. Check letter "
                     "case and spaces, or move it to the policies of the "
                     "datasets that have it");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<TableFile>> OpenCheckedFile(
    const DatasetOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<TableFile> file, OpenTableFile(options));
  RETURN_IF_ERROR(CheckHiddenColumns(options, *file));
  return file;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Dataset>> Dataset::Open(
    const DatasetOptions& options) {
  std::string version = CurrentVersion(options);
  auto file = IfUnchanged(options, version, OpenCheckedFile(options));
  // The reason may name any column, even one whose hidden name is misspelt.
  if (absl::IsFailedPrecondition(file.status()) &&
      !options.hidden_columns.empty()) {
    return DataError(
        "the file cannot be served as it is configured; the site's log says "
        "why");
  }
  RETURN_IF_ERROR(file.status());
  return std::make_shared<FileDataset>(options, std::move(version),
                                       *std::move(file));
}

std::string Dataset::CurrentVersion(const DatasetOptions& options) {
  std::string facts;
  // Each with its length, so that no two lists of facts run together alike.
  const auto add = [&](const absl::AlphaNum& fact) {
    absl::StrAppend(&facts, fact.size(), ":", fact);
  };
  const auto add_list = [&](const std::vector<std::string>& list) {
    add(list.size());
    for (const std::string& item : list) add(item);
  };
  add_list({options.path.native(), options.format, options.delimiter,
            options.decimal, options.encoding});
  add(options.skip_rows);
  add_list(options.columns);
  add(options.missing.size());
  for (const auto& [column, spellings] : options.missing) {
    add(column);
    add_list(spellings);
  }
  if (!options.hidden_columns.empty()) add_list(options.hidden_columns);
  struct stat file{};
  if (stat(options.path.c_str(), &file) == 0) {
    add(file.st_dev);
    add(file.st_ino);
    add(file.st_size);
    for (const timespec& time : {file.st_mtim, file.st_ctim}) {
      add(time.tv_sec);
      add(time.tv_nsec);
    }
  }
  return Sha256Hex(facts);
}

}  // namespace insitu
