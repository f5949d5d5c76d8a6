#include "server/data/pool/table_writer.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "absl/functional/function_ref.h"
#include "arrow/io/interfaces.h"
#include "arrow/ipc/writer.h"
#include "arrow/record_batch.h"
#include "arrow/table_builder.h"
#include "common/base/durable_file.h"
#include "common/base/errors.h"
#include "parquet/arrow/writer.h"
#include "parquet/properties.h"
#include "server/data/arrow_columns.h"
#include "server/data/pool/memory_table.h"
#include "server/data/problem.h"

namespace insitu {
namespace {

// What is held back, and becomes a row group or a record batch.
constexpr int64_t kRowGroupBytes = 12 << 20;
constexpr int64_t kRecordBatchBytes = 4 << 20;
constexpr int64_t kAppendRows = 1024;

// Between a format's writer and the file. Those writers close their stream, and
// finish the file when they are destroyed, even after an error.
class BorrowedStream final : public arrow::io::OutputStream {
 public:
  explicit BorrowedStream(std::shared_ptr<arrow::io::OutputStream> file)
      : file_(std::move(file)) {}

  // The system's reason is lost on its way through Parquet's writer.
  const arrow::Status& failure() const { return failure_; }

  arrow::Status Close() override {
    file_.reset();
    return arrow::Status::OK();
  }
  bool closed() const override { return file_ == nullptr; }
  arrow::Result<int64_t> Tell() const override { return position_; }

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t bytes) override {
    position_ += bytes;
    if (file_ == nullptr || !failure_.ok()) return arrow::Status::OK();
    failure_ = file_->Write(data, bytes);
    return arrow::Status::OK();
  }

 private:
  std::shared_ptr<arrow::io::OutputStream> file_;
  int64_t position_ = 0;
  arrow::Status failure_;
};

std::shared_ptr<parquet::WriterProperties> ParquetProperties(
    const arrow::Schema& schema) {
  parquet::WriterProperties::Builder properties;
  properties.compression(parquet::Compression::SNAPPY);
  properties.enable_page_checksum();
  for (const auto& field : schema.fields()) {
    // They rarely repeat, and finding that out takes longer than writing them.
    if (arrow::is_floating(field->type()->id())) {
      properties.disable_dictionary(field->name());
    }
  }
  return properties.build();
}

class FormatWriter final : public TableWriter {
 public:
  FormatWriter(std::unique_ptr<PendingFile> file,
               std::vector<ColumnSchema> columns, std::string context)
      : file_(std::move(file)),
        stream_(std::make_shared<BorrowedStream>(file_->stream())),
        columns_(std::move(columns)),
        context_(std::move(context)) {}
  FormatWriter(const FormatWriter&) = delete;
  FormatWriter& operator=(const FormatWriter&) = delete;

  ~FormatWriter() override { ARROW_UNUSED(stream_->Close()); }

  absl::Status Start(WrittenFormat format) {
    return Step([&]() -> absl::Status {
      arrow::FieldVector fields;
      for (const ColumnSchema& column : columns_) {
        ASSIGN_OR_RETURN(auto type, ArrowTypeOf(column));
        fields.push_back(arrow::field(column.name, std::move(type)));
      }
      if (fields.empty()) return PlanError("the table has no columns");
      const auto schema = arrow::schema(std::move(fields));
      RETURN_IF_ERROR(CheckStoredNames(schema->field_names()));
      return Checked(Open(schema, format));
    });
  }

  absl::Status Append(const Table& rows) override {
    return Step([&] { return AppendRows(rows); });
  }

  absl::Status Finish() override {
    RETURN_IF_ERROR(Step([&]() -> absl::Status {
      RETURN_IF_ERROR(Checked(Flush()));
      RETURN_IF_ERROR(Checked(parquet_ ? parquet_->Close() : ipc_->Close()));
      return file_->Keep();
    }));
    status_ = absl::InternalError("the file is already finished");
    return absl::OkStatus();
  }

 private:
  // After a failure the file is gone, and every call fails alike.
  absl::Status Step(absl::FunctionRef<absl::Status()> step) {
    RETURN_IF_ERROR(status_);
    try {
      status_ = step();
    } catch (const std::exception& error) {
      status_ = StoreError(arrow::Status::IOError(error.what()));
    }
    status_ = WithPrefix(status_, context_);
    if (!status_.ok()) {
      ARROW_UNUSED(stream_->Close());
      file_.reset();
    }
    return status_;
  }

  absl::Status Checked(const arrow::Status& status) const {
    const arrow::Status first = stream_->failure() & status;
    return first.ok() ? absl::OkStatus() : StoreError(first);
  }

  arrow::Status Open(const std::shared_ptr<arrow::Schema>& schema,
                     WrittenFormat format) {
    arrow::MemoryPool* pool = arrow::default_memory_pool();
    ARROW_ASSIGN_OR_RAISE(held_,
                          arrow::RecordBatchBuilder::Make(schema, pool, 0));
    if (format == WrittenFormat::kArrow) {
      return arrow::ipc::MakeFileWriter(stream_, schema).Value(&ipc_);
    }
    return parquet::arrow::FileWriter::Open(
               *schema, pool, stream_, ParquetProperties(*schema),
               parquet::ArrowWriterProperties::Builder()
                   .store_schema()
                   ->build())
        .Value(&parquet_);
  }

  absl::Status AppendRows(Table table) {
    const auto kind_of = [](const Column& column) {
      return column.schema.kind;
    };
    if (!std::ranges::equal(table.columns, columns_, {}, kind_of,
                            &ColumnSchema::kind)) {
      return PlanError("the rows do not have the file's columns");
    }
    ASSIGN_OR_RETURN(const int64_t rows, PrepareTable(table));
    for (int64_t first = 0; first < rows; first += kAppendRows) {
      const int64_t count = std::min(kAppendRows, rows - first);
      for (int i = 0; i < std::ssize(columns_); ++i) {
        const Column& column = table.columns[i];
        RETURN_IF_ERROR(
            AppendToBuilder(column, first, count, *held_->GetField(i)));
        held_bytes_ += column.values.Sliced(0, first, count).ByteSize();
      }
      if (held_bytes_ >= (parquet_ ? kRowGroupBytes : kRecordBatchBytes)) {
        RETURN_IF_ERROR(Checked(Flush()));
      }
    }
    return absl::OkStatus();
  }

  arrow::Status Flush() {
    if (std::exchange(held_bytes_, 0) == 0) return arrow::Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto batch, held_->Flush());
    if (ipc_ != nullptr) return ipc_->WriteRecordBatch(*batch);
    ARROW_RETURN_NOT_OK(parquet_->NewRowGroup());
    for (const auto& array : batch->columns()) {
      ARROW_RETURN_NOT_OK(parquet_->WriteColumnChunk(*array));
    }
    return arrow::Status::OK();
  }

  std::unique_ptr<PendingFile> file_;
  const std::shared_ptr<BorrowedStream> stream_;
  const std::vector<ColumnSchema> columns_;
  const std::string context_;
  // One of these two.
  std::unique_ptr<parquet::arrow::FileWriter> parquet_;
  std::shared_ptr<arrow::ipc::RecordBatchWriter> ipc_;
  std::unique_ptr<arrow::RecordBatchBuilder> held_;
  int64_t held_bytes_ = 0;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableWriter>> StartTable(
    absl::StatusOr<std::unique_ptr<PendingFile>> file, WrittenFormat format,
    const std::vector<ColumnSchema>& columns, const std::string& context) {
  RETURN_IF_ERROR(WithPrefix(file.status(), context));
  auto writer =
      std::make_unique<FormatWriter>(*std::move(file), columns, context);
  RETURN_IF_ERROR(writer->Start(format));
  return writer;
}

absl::StatusOr<std::unique_ptr<TableWriter>> WriteArrowFile(
    const std::string& path, const std::vector<ColumnSchema>& columns) {
  return StartTable(
      CreateLocalFile(path, absl::StrCat(path, kPartialExtension)),
      WrittenFormat::kArrow, columns,
      absl::StrCat("cannot write `", path, "`"));
}

}  // namespace insitu
