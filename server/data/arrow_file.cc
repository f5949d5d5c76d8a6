// A file in one of Arrow's IPC formats.
#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "arrow/array.h"
#include "arrow/io/interfaces.h"
#include "arrow/ipc/reader.h"
#include "arrow/record_batch.h"
#include "arrow/util/utf8.h"
#include "common/base/errors.h"
#include "server/data/arrow_columns.h"
#include "server/data/column_settings.h"
#include "server/data/missing_codes.h"
#include "server/data/problem.h"
#include "server/data/table_file.h"

namespace insitu {
namespace {

// A batch of this many cells stays in the L2 cache until it is transposed.
constexpr int64_t kArrowBatchCells = 1 << 16;

using Record = std::shared_ptr<arrow::RecordBatch>;

// Arrow's messages may quote the file.
absl::Status CorruptArrowError() {
  return DataError(
      "the file is corrupt, truncated or not in Arrow's IPC format");
}

// The record batches of the file format or the stream format.
class IpcReader {
 public:
  // With no `columns`, it reads all.
  static absl::StatusOr<IpcReader> Open(const FileOpener& opener,
                                        std::vector<int> columns) {
    ASSIGN_OR_RETURN(const FileBytes file, opener());
    auto options = arrow::ipc::IpcReadOptions::Defaults();
    options.use_threads = false;
    options.included_fields = std::move(columns);
    IpcReader made;
    if (HasAt(*file, 0, kArrowStreamStart)) {
      // Cut between two batches, a stream would pass for a shorter one.
      const int64_t end = file->GetSize().ValueOr(0) - std::ssize(kStreamEnd);
      if (!HasAt(*file, end, kStreamEnd) || !file->Seek(0).ok()) {
        return CorruptArrowError();
      }
      made.stream_ = arrow::ipc::RecordBatchStreamReader::Open(file, options)
                         .ValueOr(nullptr);
    } else {
      made.file_ = arrow::ipc::RecordBatchFileReader::Open(file, options)
                       .ValueOr(nullptr);
    }
    if (!made.stream_ && !made.file_) return CorruptArrowError();
    return made;
  }

  std::shared_ptr<arrow::Schema> schema() const {
    return file_ ? file_->schema() : stream_->schema();
  }

  // It uses a stream up.
  absl::StatusOr<int64_t> CountRows() {
    int64_t rows = file_ ? file_->CountRows().ValueOr(-1) : 0;
    while (stream_) {
      ASSIGN_OR_RETURN(const Record record, Next());
      if (record == nullptr) break;
      if (__builtin_add_overflow(rows, record->num_rows(), &rows)) {
        return CorruptArrowError();
      }
    }
    if (rows < 0) return CorruptArrowError();
    return rows;
  }

  // Null at the end.
  absl::StatusOr<Record> Next() {
    if (file_ && next_ == file_->num_record_batches()) return nullptr;
    const auto record =
        file_ ? file_->ReadRecordBatch(next_++) : stream_->Next();
    if (!record.ok() || (*record && !(*record)->ValidateFull().ok())) {
      return CorruptArrowError();
    }
    return *record;
  }

 private:
  static constexpr std::string_view kStreamEnd = {"\xff\xff\xff\xff\0\0\0\0",
                                                  8};

  static bool HasAt(arrow::io::RandomAccessFile& file, int64_t position,
                    std::string_view bytes) {
    std::string found(bytes.size(), '?');
    return file.ReadAt(position, std::ssize(found), found.data()).ok() &&
           found == bytes;
  }

  std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;
  std::shared_ptr<arrow::RecordBatchReader> stream_;
  int next_ = 0;
};

class ArrowFile final : public TableFile {
 public:
  explicit ArrowFile(FileOpener opener) : opener_(std::move(opener)) {}

  absl::Status Open(const DatasetOptions& options) {
    RETURN_IF_ERROR(RefuseCsvOptions(options, "Arrow"));
    ASSIGN_OR_RETURN(IpcReader reader, IpcReader::Open(opener_, {}));
    ASSIGN_OR_RETURN(rows_, reader.CountRows());
    schema_ = reader.schema();
    std::vector<std::string> names = schema_->field_names();
    RETURN_IF_ERROR(CheckStoredNames(names));
    ASSIGN_OR_RETURN(names, Renamed(options, std::move(names)));
    ASSIGN_OR_RETURN(missing_, MissingCodes::ForColumns(options, names));
    for (int i = 0; i < schema_->num_fields(); ++i) {
      const arrow::DataType& type = *schema_->field(i)->type();
      const std::string type_name = type.ToString();
      columns_.push_back(
          {names[i], KindOf(type),
           arrow::util::ValidateUTF8(type_name) ? type_name : type.name()});
      missing_[i].RoundTo(columns_[i]);
    }
    return absl::OkStatus();
  }

  const std::vector<ColumnSchema>& columns() const override { return columns_; }
  int64_t rows() const override { return rows_; }
  std::string layout() const override { return "Arrow"; }

  absl::StatusOr<std::unique_ptr<BatchReader>> Scan(
      std::vector<int> columns, const ScanOptions& /*options*/) const override {
    ASSIGN_OR_RETURN(IpcReader reader, IpcReader::Open(opener_, columns));
    return std::make_unique<Batches>(*this, std::move(reader),
                                     std::move(columns));
  }

 private:
  class Batches final : public BatchReader {
   public:
    Batches(const ArrowFile& file, IpcReader reader, std::vector<int> columns)
        : file_(file),
          reader_(std::move(reader)),
          columns_(std::move(columns)) {}

    absl::StatusOr<int64_t> Next(std::vector<Cells>& batch) override {
      while (record_ == nullptr || first_ == record_->num_rows()) {
        RETURN_IF_ERROR(ReadRecord());
      }
      const int64_t rows = std::min(
          record_->num_rows() - first_,
          std::max<int64_t>(64, kArrowBatchCells / std::ssize(columns_)));
      for (size_t i = 0; i < columns_.size(); ++i) {
        const ColumnSchema& column = file_.columns_[columns_[i]];
        const arrow::Field& field = *file_.schema_->field(columns_[i]);
        const auto array = record_->GetColumnByName(field.name());
        if (array == nullptr || !array->type()->Equals(field.type())) {
          return FileChangedError();
        }
        if (!CellsFromArray(*array->Slice(first_, rows), batch[i])) {
          return DataError("column `", column.name,
                           "` holds a value that is out of range");
        }
        file_.missing_[columns_[i]].Apply(column.kind, batch[i]);
      }
      first_ += rows;
      return rows;
    }

   private:
    absl::Status ReadRecord() {
      record_.reset();
      first_ = 0;
      ASSIGN_OR_RETURN(record_, reader_.Next());
      return record_ == nullptr ? CorruptArrowError() : absl::OkStatus();
    }

    const ArrowFile& file_;
    IpcReader reader_;
    const std::vector<int> columns_;
    Record record_;
    int64_t first_ = 0;
  };

  const FileOpener opener_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<ColumnSchema> columns_;
  std::vector<MissingCodes> missing_;
  int64_t rows_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableFile>> OpenArrow(
    const DatasetOptions& options, FileOpener opener) {
  auto file = std::make_unique<ArrowFile>(std::move(opener));
  RETURN_IF_ERROR(file->Open(options));
  return file;
}

}  // namespace insitu
