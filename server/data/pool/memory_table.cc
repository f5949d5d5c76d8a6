#include "server/data/pool/memory_table.h"

#include <algorithm>
#include <utility>

#include "common/base/errors.h"
#include "server/data/partitioner.h"
#include "server/data/pool/pool_files.h"
#include "server/data/table_file.h"

namespace insitu {
namespace {

constexpr size_t kPoolPartitionBytes = 4 << 20;
// A batch of this many cells stays in the L2 cache until it is transposed.
constexpr int64_t kMemoryBatchCells = 1 << 15;

void CopyCells(const Column& column, int64_t first, int64_t rows,
               Cells& cells) {
  const ColumnKind kind = column.schema.kind;
  cells.Reset(kind, rows);
  if (kind == ColumnKind::kString) {
    std::copy_n(column.values.data<std::string>() + first, rows,
                cells.texts.begin());
  } else if (kind == ColumnKind::kFloat) {
    std::copy_n(column.values.data<double>() + first, rows,
                cells.numbers.begin());
  } else {
    std::copy_n(column.values.data<int64_t>() + first, rows,
                cells.integers.begin());
    std::transform(cells.integers.begin(),
                   cells.integers.begin() + std::ssize(cells.numbers),
                   cells.numbers.begin(),
                   [](int64_t value) { return static_cast<double>(value); });
  }
  const std::string_view missing(
      reinterpret_cast<const char*>(column.missing.data<bool>() + first), rows);
  for (size_t row = missing.find('\1'); row != std::string_view::npos;
       row = missing.find('\1', row + 1)) {
    cells.SetMissing(row);
  }
}

class MemoryTable final : public TableFile, public PartitionSource {
 public:
  MemoryTable(Table table, int64_t rows)
      : table_(std::move(table)), rows_(rows) {
    for (const Column& column : table_.columns) {
      schema_.push_back(column.schema);
    }
  }

  absl::Status Start(std::vector<ColumnRead> reads) {
    for (const ColumnRead& read : reads) {
      RETURN_IF_ERROR(CheckRead(schema_, read));
    }
    ASSIGN_OR_RETURN(
        partitions_,
        ReadPartitions(*this, std::move(reads),
                       {.rows = rows_,
                        .partition_rows = PoolPartitionRows(schema_.size())}));
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Partition>> Next() override {
    return partitions_->Next();
  }

  const std::vector<ColumnSchema>& columns() const override { return schema_; }
  int64_t rows() const override { return rows_; }

  absl::StatusOr<std::unique_ptr<BatchReader>> Scan(
      std::vector<int> columns, const ScanOptions& /*options*/) const override {
    return std::make_unique<Batches>(*this, std::move(columns));
  }

 private:
  class Batches final : public BatchReader {
   public:
    Batches(const MemoryTable& owner, std::vector<int> columns)
        : owner_(owner), columns_(std::move(columns)) {}

    absl::StatusOr<int64_t> Next(std::vector<Cells>& batch) override {
      const int64_t rows = std::min(
          owner_.rows_ - first_,
          std::max<int64_t>(64, kMemoryBatchCells / std::ssize(columns_)));
      for (size_t i = 0; i < columns_.size(); ++i) {
        CopyCells(owner_.table_.columns[columns_[i]], first_, rows, batch[i]);
      }
      first_ += rows;
      return rows;
    }

   private:
    const MemoryTable& owner_;
    const std::vector<int> columns_;
    int64_t first_ = 0;
  };

  const Table table_;
  const int64_t rows_;
  std::vector<ColumnSchema> schema_;
  std::unique_ptr<PartitionSource> partitions_;
};

}  // namespace

absl::StatusOr<int64_t> PrepareTable(Table& table) {
  const int64_t rows =
      table.columns.empty() ? 0 : table.columns[0].values.size();
  for (Column& column : table.columns) {
    if (column.values.dtype() != DTypeOf(ExactForm(column.schema.kind)) ||
        column.missing.dtype() != DType::kBool ||
        column.values.shape() != Shape{rows} ||
        column.missing.shape() != Shape{rows}) {
      return PlanError("the values of column `", column.schema.name,
                       "` do not fit its kind or the table's length");
    }
    ASSIGN_OR_RETURN(column.values, column.values.Contiguous());
    ASSIGN_OR_RETURN(column.missing, column.missing.Contiguous());
  }
  return rows;
}

int64_t PoolPartitionRows(size_t columns) {
  return PartitionRows(columns, kPoolPartitionBytes);
}

absl::StatusOr<std::unique_ptr<PartitionSource>> ReadTable(
    Table table, std::vector<ColumnRead> reads) {
  ASSIGN_OR_RETURN(const int64_t rows, PrepareTable(table));
  std::vector<std::string> names;
  names.reserve(table.columns.size());
  for (const Column& column : table.columns) {
    names.push_back(column.schema.name);
  }
  // The empty name too must stand for one column.
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names);
      twice != names.end()) {
    return PlanError("the table has two columns named `", *twice, "`");
  }
  auto source = std::make_unique<MemoryTable>(std::move(table), rows);
  RETURN_IF_ERROR(source->Start(std::move(reads)));
  return source;
}

}  // namespace insitu
