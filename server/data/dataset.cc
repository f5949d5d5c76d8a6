#include "server/data/dataset.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "server/data/cell_text.h"
#include "server/data/folder_listing.h"
#include "server/data/partitioner.h"
#include "server/data/problem.h"
#include "server/data/site_file.h"
#include "server/data/table_file.h"

namespace insitu {
namespace {

constexpr size_t kPartitionBytes = 16 << 20;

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

absl::StatusOr<std::unique_ptr<TableFile>> OpenCheckedFile(
    const DatasetOptions& options) {
  std::vector<Finding> faults;
  ASSIGN_OR_RETURN(std::unique_ptr<TableFile> file,
                   OpenSiteFile(options, faults));
  if (!faults.empty()) return At(faults[0].place, DataError(faults[0].text));
  for (const Finding& warning : file->warnings()) Warn(options.path, warning);
  return file;
}

// What a version is the hash of.
class Facts {
 public:
  // Each with its length, so that no two lists of facts run together alike.
  void Add(const absl::AlphaNum& fact) {
    absl::StrAppend(&text_, fact.size(), ":", fact);
  }
  void Add(const std::string& fact) { Add(absl::AlphaNum(fact)); }
  void Add(ColumnKind kind) { Add(static_cast<int>(kind)); }
  void Add(const Unit& unit) {
    Add(NumberText(unit.scale));
    Add(NumberText(unit.offset));
  }
  void Add(const std::optional<std::string>& meaning) {
    Add(meaning.value_or(""));
  }
  void Add(const std::vector<std::string>& list) {
    Add(list.size());
    for (const std::string& item : list) Add(item);
  }
  template <typename T>
  void Add(const std::map<std::string, T>& entries) {
    Add(entries.size());
    for (const auto& [key, entry] : entries) {
      Add(key);
      Add(entry);
    }
  }

  // A setting that is not used leaves a version as it was without it.
  template <typename T>
  void AddIfSet(const std::string& setting, const T& value) {
    if (value.empty()) return;
    Add(setting);
    Add(value);
  }

  void AddFile(const std::filesystem::path& path) {
    struct stat file{};
    if (stat(path.c_str(), &file) != 0) return;
    Add(file.st_dev);
    Add(file.st_ino);
    Add(file.st_size);
    for (const timespec& time : {file.st_mtim, file.st_ctim}) {
      Add(time.tv_sec);
      Add(time.tv_nsec);
    }
  }

  void AddFolder(const std::filesystem::path& path) {
    const auto files = ListDataFiles(path);
    Add(files.status().ToString());
    if (!files.ok()) return;
    for (const std::filesystem::path& file : *files) {
      Add(file.native());
      AddFile(path / file);
    }
  }

  std::string Hash() const { return Sha256Hex(text_); }

 private:
  std::string text_;
};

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
  Facts facts;
  facts.Add(std::vector{options.path.native(), options.format,
                        options.delimiter, options.decimal, options.encoding});
  facts.Add(options.skip_rows);
  facts.Add(options.columns);
  facts.Add(options.missing);
  if (!options.hidden_columns.empty()) facts.Add(options.hidden_columns);
  if (options.unit_rows != 0) {
    facts.AddIfSet("unit_rows", absl::StrCat(options.unit_rows));
  }
  facts.AddIfSet("rename", options.rename);
  facts.AddIfSet("codes", options.codes);
  facts.AddIfSet("dates", options.dates);
  facts.AddIfSet("types", options.types);
  facts.AddIfSet("units", options.units);
  std::error_code is_absent;
  if (std::filesystem::is_directory(options.path, is_absent)) {
    facts.AddFolder(options.path);
  } else {
    facts.AddFile(options.path);
  }
  return facts.Hash();
}

}  // namespace insitu
