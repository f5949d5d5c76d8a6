#include "server/data/pool/arrow_file.h"

#include <algorithm>
#include <utility>

#include "arrow/array.h"
#include "arrow/io/interfaces.h"
#include "arrow/ipc/reader.h"
#include "arrow/record_batch.h"
#include "arrow/util/utf8.h"
#include "common/base/errors.h"
#include "server/data/missing_codes.h"
#include "server/data/pool/arrow_columns.h"
#include "server/data/problem.h"

namespace insitu {
namespace {

// A batch of this many cells stays in the L2 cache until it is transposed.
constexpr int64_t kArrowBatchCells = 1 << 16;

using IpcReader = std::shared_ptr<arrow::ipc::RecordBatchFileReader>;

// Arrow's messages may quote the file.
absl::Status CorruptArrowError() {
  return DataError(
      "the file is corrupt, truncated or not in Arrow's IPC file format");
}

// With no `columns`, it reads all.
absl::StatusOr<IpcReader> OpenIpc(const FileOpener& opener,
                                  std::vector<int> columns) {
  ASSIGN_OR_RETURN(const FileBytes file, opener());
  auto options = arrow::ipc::IpcReadOptions::Defaults();
  options.use_threads = false;
  options.included_fields = std::move(columns);
  auto reader = arrow::ipc::RecordBatchFileReader::Open(file, options);
  if (!reader.ok()) return CorruptArrowError();
  return *reader;
}

class ArrowFile final : public TableFile {
 public:
  explicit ArrowFile(FileOpener opener) : opener_(std::move(opener)) {}

  absl::Status Open(const DatasetOptions& options) {
    RETURN_IF_ERROR(RefuseCsvOptions(options, "Arrow"));
    ASSIGN_OR_RETURN(const IpcReader reader, OpenIpc(opener_, {}));
    rows_ = reader->CountRows().ValueOr(-1);
    if (rows_ < 0) return CorruptArrowError();
    schema_ = reader->schema();
    const std::vector<std::string> names = schema_->field_names();
    RETURN_IF_ERROR(CheckStoredNames(names));
    ASSIGN_OR_RETURN(missing_, MissingCodes::ForColumns(options, names));
    for (int i = 0; i < schema_->num_fields(); ++i) {
      const arrow::DataType& type = *schema_->field(i)->type();
      const std::string type_name = type.ToString();
      columns_.push_back(
          {names[i], KindOf(type),
           arrow::util::ValidateUTF8(type_name) ? type_name : type.name()});
      if (type.id() == arrow::Type::FLOAT) missing_[i].RoundTo<float>();
      if (type.id() == arrow::Type::HALF_FLOAT) missing_[i].RoundTo<_Float16>();
    }
    return absl::OkStatus();
  }

  const std::vector<ColumnSchema>& columns() const override { return columns_; }
  int64_t rows() const override { return rows_; }

  absl::StatusOr<std::unique_ptr<BatchReader>> Scan(
      std::vector<int> columns, const ScanOptions& /*options*/) const override {
    ASSIGN_OR_RETURN(IpcReader reader, OpenIpc(opener_, columns));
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
        const auto array = record_->GetColumnByName(column.name);
        if (array == nullptr ||
            !array->type()->Equals(file_.schema_->field(columns_[i])->type())) {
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
      if (next_record_ == reader_->num_record_batches()) {
        return CorruptArrowError();
      }
      auto record = reader_->ReadRecordBatch(next_record_++);
      if (!record.ok() || !(*record)->ValidateFull().ok()) {
        return CorruptArrowError();
      }
      record_ = *record;
      return absl::OkStatus();
    }

    const ArrowFile& file_;
    const IpcReader reader_;
    const std::vector<int> columns_;
    int next_record_ = 0;
    std::shared_ptr<arrow::RecordBatch> record_;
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
