#include "server/data/pool/file_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_replace.h"
#include "common/base/errors.h"
#include "server/data/partitioner.h"
#include "server/data/pool/folder_columns.h"
#include "server/data/pool/memory_table.h"
#include "server/data/pool/remote_bytes.h"
#include "server/data/problem.h"

namespace insitu {
namespace {

constexpr int64_t kMinPartBytes = 32 << 20;
constexpr int64_t kMaxPartBytes = 64 << 20;
constexpr int64_t kMaxPageBytes = 16 << 20;
constexpr size_t kOpenedFilesBytes = 8 << 20;
// About what Parquet's metadata takes for one column of one row group.
constexpr size_t kColumnChunkBytes = 1 << 10;

absl::Status NamingFile(std::string_view path, const absl::Status& problem) {
  if (problem.ok()) return problem;
  // These remedies are for a site's operator.
  const std::string message = absl::StrReplaceAll(
      problem.message(), {{"the row that the site's log names", "that row"},
                          {", or set `format`", ""},
                          {"set `unit_rows: 1`",
                           "give the names in `columns` and set `skip_rows`"},
                          {"check `path`, or ", ""},
                          {"neither Parquet nor plain", "not plain"}});
  return {
      absl::IsAborted(problem) ? absl::StatusCode::kFailedPrecondition
                               : problem.code(),
      absl::StrCat("cannot read `", path, LineSuffix(problem), "`: ", message)};
}

DatasetOptions OptionsOf(const v1::FileOptions& given, std::string path) {
  DatasetOptions options = {
      .path = std::move(path),
      .format = given.format(),
      .columns = {given.columns().begin(), given.columns().end()},
      .delimiter = given.delimiter(),
      .decimal = given.decimal(),
      .encoding = given.encoding(),
      .skip_rows = given.skip_rows()};
  for (const auto& [column, list] : given.missing()) {
    options.missing[column] = {list.spellings().begin(),
                               list.spellings().end()};
  }
  return options;
}

void AddParts(const TableFile& table, const internal::FilePart& blank,
              internal::FileLayout& layout) {
  const int64_t row_bytes = 8 * std::ssize(table.columns());
  const std::vector<RowGroup> groups = table.groups();
  int64_t part_bytes = kMaxPartBytes;
  internal::FilePart* part = nullptr;
  for (int i = 0; i < std::ssize(groups); ++i) {
    const int64_t bytes =
        std::min(kMaxPartBytes,
                 std::max(groups[i].bytes,
                          std::min(groups[i].rows, kMaxPartBytes) * row_bytes));
    if (groups[i].rows == 0) continue;
    if (part_bytes >= kMinPartBytes || part_bytes + bytes > kMaxPartBytes) {
      part = layout.add_parts();
      *part = blank;
      part->set_first_group(i);
      part_bytes = 0;
    }
    part->set_groups(i + 1 - part->first_group());
    part->set_rows(part->rows() + groups[i].rows);
    part_bytes += bytes;
  }
}

absl::Status CheckPart(const TableFile& table, const internal::FilePart& part) {
  const std::vector<RowGroup> groups = table.groups();
  const int64_t first = part.first_group();
  // Only Parquet's parts need count their groups.
  const int64_t end = first + std::max(part.groups(), 1);
  if (first >= 0 && end <= std::ssize(groups)) {
    int64_t rows = 0;
    for (int64_t i = first; i < end; ++i) rows += groups[i].rows;
    if (rows == part.rows()) return absl::OkStatus();
  }
  return DataError("it does not have the rows that it had when it was opened");
}

// Each column that is read must be of the table's kind, or widen to it.
absl::Status CheckKinds(const TableFile& table,
                        const std::vector<ColumnSchema>& columns,
                        const std::vector<ColumnRead>& reads) {
  for (const ColumnRead& read : reads) {
    for (const std::string& name : read.columns) {
      ASSIGN_OR_RETURN(const ColumnSchema* own,
                       FindColumn(table.columns(), name));
      ASSIGN_OR_RETURN(const ColumnSchema* whole, FindColumn(columns, name));
      const bool widens = own->kind >= ColumnKind::kBool &&
                          own->kind < whole->kind &&
                          whole->kind <= ColumnKind::kFloat;
      if (own->kind == whole->kind || own->kind == ColumnKind::kNull ||
          widens) {
        continue;
      }
      return DataError("column `", name, "` holds ", ContentOf(own->kind),
                       " here, but ", ContentOf(whole->kind), " in the table");
    }
    RETURN_IF_ERROR(CheckRead(table.columns(), read));
  }
  return absl::OkStatus();
}

// Stands in for a file of which no column is read.
class UnopenedFile final : public TableFile {
 public:
  const std::vector<ColumnSchema>& columns() const override { return none_; }
  int64_t rows() const override { return 0; }
  absl::StatusOr<std::unique_ptr<BatchReader>> Scan(
      std::vector<int> /*columns*/,
      const ScanOptions& /*options*/) const override {
    return absl::InternalError("the file has no columns to scan");
  }

 private:
  const std::vector<ColumnSchema> none_;
};

}  // namespace

class PoolFileReader::Source final : public PartitionSource {
 public:
  Source(const PoolFileReader& reader, const Current& current, int64_t rows,
         std::shared_ptr<const TableFile> table,
         std::unique_ptr<PartitionSource> partitions)
      : reader_(reader),
        file_(current.file),
        is_remote_(current.path.store->is_remote()),
        rows_left_(rows),
        table_(std::move(table)),
        partitions_(std::move(partitions)) {}

  absl::StatusOr<std::optional<Partition>> Next() override {
    RETURN_IF_ERROR(status_);
    auto next = partitions_->Next();
    if (!next.ok()) {
      status_ = reader_.Explain(file_, next.status());
    } else if (next->has_value()) {
      rows_left_ -= (*next)->rows;
      if (rows_left_ == 0 || !is_remote_) {
        status_ = reader_.CheckUnchanged(file_);
      }
    }
    RETURN_IF_ERROR(status_);
    return next;
  }

 private:
  const PoolFileReader& reader_;
  const internal::PoolFile file_;
  const bool is_remote_;
  int64_t rows_left_;
  const std::shared_ptr<const TableFile> table_;
  const std::unique_ptr<PartitionSource> partitions_;
  absl::Status status_;
};

PoolFileReader::PoolFileReader(const Roots& roots, std::string scratch)
    : roots_(roots), scratch_(std::move(scratch)), opened_(kOpenedFilesBytes) {}

absl::StatusOr<internal::FileLayout> PoolFileReader::Inspect(
    const internal::InspectFile& request, const StopToken& stop) {
  const absl::StatusOr<Current> current = Find(request.file());
  RETURN_IF_ERROR(NamingFile(request.file().path(), current.status()));
  const auto table = Open(*current, request.options(), {}, stop);
  if (!table.ok()) return Explain(current->file, table.status());
  internal::FileLayout layout;
  layout.set_decimal((*table)->decimal_mark());
  const std::vector<ColumnSchema>& columns = (*table)->columns();
  const bool may_have_index =
      request.options().format() == "parquet" && columns.size() > 1;
  for (const ColumnSchema& column : columns) {
    if (may_have_index && HoldsRowLabels(column)) continue;
    v1::ColumnSchema& added = *layout.add_columns();
    added.set_name(column.name);
    added.set_kind(static_cast<v1::ColumnKind>(column.kind));
    added.set_arrow_type(column.arrow_type);
  }
  internal::FilePart blank;
  *blank.mutable_file() = current->file;
  *blank.mutable_options() = request.options();
  AddParts(**table, blank, layout);
  return layout;
}

absl::StatusOr<std::unique_ptr<PartitionSource>> PoolFileReader::Read(
    const internal::FilePart& part, const std::vector<ColumnSchema>& columns,
    std::vector<ColumnRead> reads, const StopToken& stop) {
  if (part.rows() < 0) return PlanError("a part has a negative length");
  bool needs_file = false;
  for (const ColumnRead& read : reads) {
    RETURN_IF_ERROR(CheckRead(columns, read));
    needs_file |= !read.columns.empty();
  }
  const absl::StatusOr<Current> current = Find(part.file());
  RETURN_IF_ERROR(NamingFile(part.file().path(), current.status()));
  std::shared_ptr<const TableFile> table = std::make_shared<UnopenedFile>();
  auto partitions = [&]() -> absl::StatusOr<std::unique_ptr<PartitionSource>> {
    if (needs_file && part.rows() > 0) {
      ASSIGN_OR_RETURN(table, Open(*current, part.options(), columns, stop));
      RETURN_IF_ERROR(CheckPart(*table, part));
      RETURN_IF_ERROR(CheckKinds(*table, columns, reads));
    }
    return ReadPartitions(
        *table, std::move(reads),
        {.scan = {part.first_group(), kMaxPageBytes},
         .rows = part.rows(),
         .partition_rows = PoolPartitionRows(columns.size())});
  }();
  if (!partitions.ok()) return Explain(current->file, partitions.status());
  return std::make_unique<Source>(*this, *current, part.rows(),
                                  std::move(table), *std::move(partitions));
}

absl::Status PoolFileReader::CheckUnchanged(
    const internal::PoolFile& file) const {
  return NamingFile(file.path(), Find(file).status());
}

absl::StatusOr<PoolFileReader::Current> PoolFileReader::Find(
    const internal::PoolFile& file) const {
  Current current;
  ASSIGN_OR_RETURN(current.path, roots_.Resolve(file.path()));
  ASSIGN_OR_RETURN(const StoreEntry entry,
                   current.path.store->Describe(current.path.real));
  if (entry.kind == StoreEntry::Kind::kAbsent) {
    return DataError(file.version().empty()
                         ? "the file does not exist"
                         : "the file has been removed since it was opened, or "
                           "the pool's workers do not all share it");
  }
  if (entry.kind != StoreEntry::Kind::kFile) {
    return DataError("it is a folder, a pipe or a device, not a regular file");
  }
  if (!file.version().empty() && entry.version != file.version() &&
      !entry.version.starts_with(file.version() + "-")) {
    return DataError("the file has changed since it was opened; open it again");
  }
  current.file = file;
  current.file.set_path(current.path.shown);
  current.file.set_version(entry.version);
  current.file.set_bytes(entry.bytes);
  return current;
}

absl::StatusOr<std::shared_ptr<const TableFile>> PoolFileReader::Open(
    const Current& current, const v1::FileOptions& options,
    const std::vector<ColumnSchema>& whole, const StopToken& stop) {
  // `missing` may name a folder's column, which few files also store.
  v1::FileOptions own = options;
  for (const auto& column : current.file.folder_columns()) {
    own.mutable_missing()->erase(column.name());
  }
  ASSIGN_OR_RETURN(auto table, OpenStored(current, own, stop));
  const size_t known = own.missing().size();
  for (const ColumnSchema& column : table->columns()) {
    const auto codes = options.missing().find(column.name);
    if (codes != options.missing().end()) own.mutable_missing()->insert(*codes);
  }
  if (own.missing().size() > known) {
    ASSIGN_OR_RETURN(table, OpenStored(current, own, stop));
  }
  if (auto part = table->AsPartOf(whole)) table = std::move(part);
  return WithFolderColumns(std::move(table), current.file, whole);
}

absl::StatusOr<std::shared_ptr<const TableFile>> PoolFileReader::OpenStored(
    const Current& current, const v1::FileOptions& options,
    const StopToken& stop) {
  const std::string& path = current.path.real;
  const DatasetOptions converted = OptionsOf(options, current.path.shown);
  std::string key = current.file.version() + Dataset::CurrentVersion(converted);
  if (auto table = opened_.Find(key)) return table;
  RETURN_IF_ERROR(stop.Check());
  if (current.file.bytes() == 0) return DataError("the file is empty");
  Store* store = current.path.store;
  const FileOpener direct = [store, path] { return store->Open(path); };
  std::shared_ptr<const TableFile> table;
  if (options.format() == "csv") {
    ASSIGN_OR_RETURN(table, OpenCsv(converted, direct, stop));
    for (const Finding& warning : table->warnings()) {
      Warn(converted.path, warning);
    }
  } else if (options.format() == "arrow") {
    ASSIGN_OR_RETURN(table, OpenArrow(converted, direct));
  } else if (options.format() == "parquet") {
    const FileOpener spooled = [this, direct]() -> absl::StatusOr<FileBytes> {
      ASSIGN_OR_RETURN(FileBytes remote, direct());
      return SpoolRemoteBytes(std::move(remote), scratch_);
    };
    // Spark cannot read nanoseconds, which would otherwise be written back.
    ASSIGN_OR_RETURN(
        table, OpenParquet(converted, store->is_remote() ? spooled : direct,
                           Int96Type::kMicroseconds));
  } else {
    return PlanError("`format` must be parquet, csv or arrow");
  }
  RETURN_IF_ERROR(Find(current.file).status());
  // A footer that exceeds the cache is still kept until the next file's.
  const size_t bytes = (table->groups().size() + 1) *
                       (table->columns().size() + 1) * kColumnChunkBytes;
  opened_.Insert(std::move(key), table,
                 std::min(bytes, kOpenedFilesBytes / 4 * 3));
  return table;
}

absl::Status PoolFileReader::Explain(const internal::PoolFile& file,
                                     const absl::Status& problem) const {
  RETURN_IF_ERROR(CheckUnchanged(file));
  return NamingFile(file.path(), problem);
}

}  // namespace insitu
