// A Parquet file's footer and schema.
#include <pthread.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "arrow/io/interfaces.h"
#include "arrow/type.h"
#include "arrow/util/utf8.h"
#include "common/base/errors.h"
#include "common/types/tensor.h"
#include "parquet/arrow/schema.h"
#include "parquet/file_reader.h"
#include "parquet/metadata.h"
#include "parquet/schema.h"
#include "server/data/column_settings.h"
#include "server/data/missing_codes.h"
#include "server/data/parquet_column.h"
#include "server/data/parquet_scan.h"
#include "server/data/problem.h"
#include "server/data/table_file.h"

namespace insitu {
namespace {

constexpr int kMaxSchemaDepth = 100;
constexpr size_t kStackPerFooterByte = 256;
constexpr size_t kMinStackBytes = size_t{8} << 20;
// Enough for the million levels at which the library stops.
constexpr size_t kMaxStackBytes = size_t{1} << 30;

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
absl::StatusOr<Metadata> ReadFooter(const FileBytes& file) {
  absl::StatusOr<Metadata> metadata = OutOfMemoryError();
  auto parse = [&] {
    metadata = CatchingParquet([&]() -> absl::StatusOr<Metadata> {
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
    return CorruptParquetError();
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
  explicit ParquetFile(FileOpener opener) : opener_(std::move(opener)) {}

  absl::Status Open(const DatasetOptions& options, Int96Type int96) {
    RETURN_IF_ERROR(RefuseCsvOptions(options, "Parquet"));
    ASSIGN_OR_RETURN(const FileBytes file, opener_());
    ASSIGN_OR_RETURN(metadata_, ReadFooter(file));
    RETURN_IF_ERROR(ReadGroups());
    return ReadSchema(options, int96);
  }

  const std::vector<ColumnSchema>& columns() const override { return columns_; }
  int64_t rows() const override { return metadata_->num_rows(); }
  std::vector<RowGroup> groups() const override { return groups_; }
  std::string layout() const override { return "Parquet"; }

  absl::StatusOr<std::unique_ptr<BatchReader>> Scan(
      std::vector<int> columns, const ScanOptions& options) const override {
    ASSIGN_OR_RETURN(FileBytes file, opener_());
    std::vector<ParquetLeaf> leaves;
    leaves.reserve(columns.size());
    for (const int i : columns) {
      leaves.push_back({leaves_[i], columns_[i].kind, &missing_[i]});
    }
    return ScanParquet(std::move(file), *metadata_, std::move(leaves), options);
  }

 private:
  absl::Status ReadGroups() {
    int64_t left = rows();
    for (int i = 0; i < metadata_->num_row_groups(); ++i) {
      const auto group = metadata_->RowGroup(i);
      const int64_t count = group->num_rows();
      if (count < 0 || count > left) return CorruptParquetError();
      left -= count;
      groups_.push_back({count, group->total_byte_size()});
    }
    return left == 0 ? absl::OkStatus() : CorruptParquetError();
  }

  absl::Status ReadSchema(const DatasetOptions& options, Int96Type int96) {
    parquet::ArrowReaderProperties properties;
    if (int96 == Int96Type::kMicroseconds) {
      properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    }
    const parquet::SchemaDescriptor& schema = *metadata_->schema();
    parquet::arrow::SchemaManifest manifest;
    if (!parquet::arrow::SchemaManifest::Make(
             &schema, metadata_->key_value_metadata(), properties, &manifest)
             .ok()) {
      return CorruptParquetError();
    }
    arrow::util::InitializeUTF8();
    std::vector<std::string> names;
    for (const parquet::arrow::SchemaField& field : manifest.schema_fields) {
      names.push_back(field.field->name());
      columns_.push_back(SchemaOf(field, schema));
      leaves_.push_back(field.column_index);
    }
    RETURN_IF_ERROR(CheckStoredNames(names));
    ASSIGN_OR_RETURN(names, Renamed(options, std::move(names)));
    ASSIGN_OR_RETURN(missing_, MissingCodes::ForColumns(options, names));
    for (size_t i = 0; i < names.size(); ++i) {
      columns_[i].name = names[i];
      missing_[i].RoundTo(columns_[i]);
    }
    return absl::OkStatus();
  }

  const FileOpener opener_;
  Metadata metadata_;
  std::vector<RowGroup> groups_;
  std::vector<ColumnSchema> columns_;
  // For each column: its index among Parquet's leaves, and its codes.
  std::vector<int> leaves_;
  std::vector<MissingCodes> missing_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableFile>> OpenParquet(
    const DatasetOptions& options, FileOpener opener, Int96Type int96) {
  auto file = std::make_unique<ParquetFile>(std::move(opener));
  RETURN_IF_ERROR(CatchingParquet([&] { return file->Open(options, int96); }));
  return file;
}

}  // namespace insitu
