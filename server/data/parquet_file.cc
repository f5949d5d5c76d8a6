// A Parquet file's schema, and scans over its row groups.
#include <pthread.h>

#include <algorithm>
#include <exception>
#include <memory>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "arrow/io/file.h"
#include "arrow/memory_pool.h"
#include "arrow/type.h"
#include "arrow/util/utf8.h"
#include "common/base/errors.h"
#include "common/types/tensor.h"
#include "parquet/arrow/schema.h"
#include "parquet/file_reader.h"
#include "parquet/metadata.h"
#include "parquet/schema.h"
#include "server/data/missing_codes.h"
#include "server/data/parquet_chunk.h"
#include "server/data/parquet_column.h"
#include "server/data/problem.h"
#include "server/data/table_file.h"

namespace insitu {
namespace {

// A batch of this many cells stays in the L2 cache until it is transposed.
constexpr int64_t kBatchCells = 1 << 16;
constexpr int64_t kMinBatchRows = 64;
constexpr int64_t kMaxBatchRows = 4096;
// Freeing more than this in one batch is worth a call to the system.
constexpr int64_t kReleaseBytes = 4 << 20;
constexpr int kMaxSchemaDepth = 100;
constexpr size_t kStackPerFooterByte = 256;
constexpr size_t kMinStackBytes = size_t{8} << 20;
// Enough for the million levels at which the library stops.
constexpr size_t kMaxStackBytes = size_t{1} << 30;

absl::Status CorruptFileError() {
  return DataError(
      "the file is corrupt, truncated, encrypted or not Parquet; copy or "
      "export it again, or set `format`");
}

// Parquet's library throws, and its messages may quote the file.
template <typename Function>
auto Catching(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return OutOfMemoryError();
  } catch (const std::exception&) {
    return CorruptFileError();
  }
}

absl::StatusOr<std::shared_ptr<arrow::io::ReadableFile>> OpenFile(
    const std::filesystem::path& path) {
  auto file = arrow::io::ReadableFile::Open(path.string());
  if (!file.ok()) return UnreadableFileError();
  return *file;
}

bool IsDeeperThan(const parquet::schema::Node& node, int depth) {
  if (!node.is_group()) return false;
  if (depth == 0) return true;
  const auto& group = static_cast<const parquet::schema::GroupNode&>(node);
  for (int i = 0; i < group.field_count(); ++i) {
    if (IsDeeperThan(*group.field(i), depth - 1)) return true;
  }
  return false;
}

using Metadata = std::shared_ptr<const parquet::FileMetaData>;

// The library recurses once for each level of the schema, without a limit. So
// the footer is parsed on a stack that is ample for the deepest schema of its
// size, and a deep one is refused there. Only the pages in use take memory.
absl::StatusOr<Metadata> ReadFooter(
    const std::shared_ptr<arrow::io::ReadableFile>& file) {
  absl::StatusOr<Metadata> metadata = OutOfMemoryError();
  auto parse = [&] {
    metadata = Catching([&]() -> absl::StatusOr<Metadata> {
      Metadata parsed = parquet::ParquetFileReader::Open(file)->metadata();
      if (IsDeeperThan(*parsed->schema()->group_node(), kMaxSchemaDepth)) {
        return DataError(
            "a column is nested too deeply; export the file without it");
      }
      return parsed;
    });
  };
  // A file ends with the footer's size and four letters.
  uint32_t footer_bytes = 0;
  if (!file->ReadAt(file->GetSize().ValueOr(0) - 8, 4, &footer_bytes).ok()) {
    return CorruptFileError();
  }
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes,
                            std::clamp(kStackPerFooterByte * footer_bytes,
                                       kMinStackBytes, kMaxStackBytes));
  const auto run = [](void* function) -> void* {
    (*static_cast<decltype(parse)*>(function))();
    return nullptr;
  };
  pthread_t thread;
  if (pthread_create(&thread, &attributes, run, &parse) == 0) {
    pthread_join(thread, nullptr);
  }
  pthread_attr_destroy(&attributes);
  return metadata;
}

ColumnSchema SchemaOf(const parquet::arrow::SchemaField& field,
                      const parquet::SchemaDescriptor& schema) {
  const arrow::DataType& type = *field.field->type();
  ColumnSchema column{field.field->name(), ColumnKind::kUnsupported,
                      type.ToString()};
  if (!arrow::util::ValidateUTF8(column.arrow_type)) {
    column.arrow_type = type.name();
  }
  // A duration is stored as a bare integer, whose unit could differ by site.
  if (field.is_leaf() && type.id() != arrow::Type::DURATION &&
      schema.Column(field.column_index)->max_repetition_level() == 0) {
    column.kind = KindOf(*schema.Column(field.column_index));
  }
  return column;
}

class ParquetFile final : public TableFile {
 public:
  absl::Status Open(const DatasetOptions& options) {
    if (!options.columns.empty() || !options.delimiter.empty() ||
        !options.decimal.empty() || !options.encoding.empty() ||
        options.skip_rows != 0) {
      return DataError(
          "`columns`, `delimiter`, `decimal`, `encoding` and `skip_rows` are "
          "for CSV, and the file is Parquet; remove them");
    }
    path_ = options.path;
    ASSIGN_OR_RETURN(const auto file, OpenFile(path_));
    ASSIGN_OR_RETURN(metadata_, ReadFooter(file));
    RETURN_IF_ERROR(CheckRowCounts());
    return ReadSchema(options);
  }

  const std::vector<ColumnSchema>& columns() const override { return columns_; }
  int64_t rows() const override { return metadata_->num_rows(); }

  absl::StatusOr<std::unique_ptr<BatchReader>> Scan(
      std::vector<int> columns) const override {
    ASSIGN_OR_RETURN(auto file, OpenFile(path_));
    return std::make_unique<Batches>(*this, std::move(file),
                                     std::move(columns));
  }

 private:
  class Batches final : public BatchReader {
   public:
    Batches(const ParquetFile& table,
            std::shared_ptr<arrow::io::ReadableFile> file,
            std::vector<int> columns)
        : table_(table), file_(std::move(file)), columns_(std::move(columns)) {}
    Batches(const Batches&) = delete;
    Batches& operator=(const Batches&) = delete;

    ~Batches() override {
      const int64_t before = pool_->bytes_allocated();
      chunks_.clear();
      ReleaseFreedSince(before);
    }

    absl::StatusOr<int64_t> Next(std::vector<Cells>& batch) override {
      const int64_t before = pool_->bytes_allocated();
      auto rows = Catching([&] { return Decode(batch); });
      ReleaseFreedSince(before);
      return rows;
    }

   private:
    absl::StatusOr<int64_t> Decode(std::vector<Cells>& batch) {
      while (rows_left_in_group_ == 0) OpenNextGroup();
      const int64_t rows = std::min(
          rows_left_in_group_, std::clamp(kBatchCells / std::ssize(columns_),
                                          kMinBatchRows, kMaxBatchRows));
      for (size_t i = 0; i < columns_.size(); ++i) {
        const ColumnKind kind = table_.columns_[columns_[i]].kind;
        batch[i].Reset(kind, rows);
        for (int64_t at = 0; at < rows;) {
          ASSIGN_OR_RETURN(
              const int64_t count,
              DecodeCells(chunks_[i]->Reader(), rows - at, batch[i], at));
          if (count <= 0) return CorruptFileError();
          at += count;
        }
        table_.missing_[columns_[i]].Apply(kind, batch[i]);
      }
      rows_left_in_group_ -= rows;
      return rows;
    }

    void OpenNextGroup() {
      const int group = next_group_++;
      chunks_.clear();
      rows_left_in_group_ = table_.metadata_->RowGroup(group)->num_rows();
      if (rows_left_in_group_ == 0) return;
      for (const int column : columns_) {
        chunks_.push_back(ParquetChunk::Open(file_, *table_.metadata_, group,
                                             table_.leaves_[column]));
      }
    }

    // Tensors come from elsewhere, and cannot reuse what Arrow's pool keeps.
    void ReleaseFreedSince(int64_t allocated) {
      if (allocated - pool_->bytes_allocated() > kReleaseBytes) {
        pool_->ReleaseUnused();
      }
    }

    // Not the system's, where freed pages leave holes that double the peak.
    arrow::MemoryPool* const pool_ = arrow::default_memory_pool();
    const ParquetFile& table_;
    const std::shared_ptr<arrow::io::ReadableFile> file_;
    const std::vector<int> columns_;
    std::vector<std::unique_ptr<ParquetChunk>> chunks_;
    int next_group_ = 0;
    int64_t rows_left_in_group_ = 0;
  };

  absl::Status CheckRowCounts() const {
    int64_t left = rows();
    for (int i = 0; i < metadata_->num_row_groups(); ++i) {
      const int64_t count = metadata_->RowGroup(i)->num_rows();
      if (count < 0 || count > left) return CorruptFileError();
      left -= count;
    }
    return left == 0 ? absl::OkStatus() : CorruptFileError();
  }

  absl::Status ReadSchema(const DatasetOptions& options) {
    const parquet::SchemaDescriptor& schema = *metadata_->schema();
    parquet::arrow::SchemaManifest manifest;
    if (!parquet::arrow::SchemaManifest::Make(
             &schema, metadata_->key_value_metadata(),
             parquet::ArrowReaderProperties(), &manifest)
             .ok()) {
      return CorruptFileError();
    }
    arrow::util::InitializeUTF8();
    std::vector<std::string> names;
    for (const parquet::arrow::SchemaField& field : manifest.schema_fields) {
      const std::string& name = names.emplace_back(field.field->name());
      if (name.empty() || !arrow::util::ValidateUTF8(name)) {
        return DataError("the name of column ", names.size(),
                         " is empty or not valid UTF-8; rename it");
      }
      columns_.push_back(SchemaOf(field, schema));
      leaves_.push_back(field.column_index);
    }
    RETURN_IF_ERROR(CheckDistinct(names, "rename one"));
    ASSIGN_OR_RETURN(missing_, MissingCodes::ForColumns(options, names));
    for (size_t i = 0; i < names.size(); ++i) {
      const arrow::Type::type id =
          manifest.schema_fields[i].field->type()->id();
      if (id == arrow::Type::FLOAT) missing_[i].RoundTo<float>();
      if (id == arrow::Type::HALF_FLOAT) missing_[i].RoundTo<_Float16>();
    }
    return absl::OkStatus();
  }

  std::filesystem::path path_;
  Metadata metadata_;
  std::vector<ColumnSchema> columns_;
  // For each column: its index among Parquet's leaves, and its codes.
  std::vector<int> leaves_;
  std::vector<MissingCodes> missing_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableFile>> OpenParquet(
    const DatasetOptions& options) {
  auto file = std::make_unique<ParquetFile>();
  RETURN_IF_ERROR(Catching([&] { return file->Open(options); }));
  return file;
}

}  // namespace insitu
