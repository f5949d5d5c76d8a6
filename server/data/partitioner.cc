#include "server/data/partitioner.h"

#include <malloc.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <string>
#include <utility>

#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr size_t kMinPartitionRows = 256;
constexpr size_t kMaxPartitionRows = 65536;
// The rows of a matrix that stay in the L1 cache while columns are written.
constexpr int64_t kTileRows = 32;

// A scan of this many cells takes far longer than a trim of the heap.
constexpr int64_t kLargeScanCells = 1 << 20;

struct Source {
  const ColumnSchema* schema = nullptr;
  // Null for a kNull column, which is not scanned.
  const Cells* cells = nullptr;
};

// `count` rows, from `first` in the batch.
struct Rows {
  int64_t first = 0;
  int64_t count = 0;
};

void CopyNumbers(const std::vector<Source>& sources, Rows rows, double* out) {
  const int64_t width = std::ssize(sources);
  for (int64_t tile = 0; tile < rows.count; tile += kTileRows) {
    const int64_t count = std::min(kTileRows, rows.count - tile);
    for (int64_t column = 0; column < width; ++column) {
      double* to = out + tile * width + column;
      const Cells* cells = sources[column].cells;
      if (cells == nullptr) {
        for (int64_t i = 0; i < count; ++i) {
          to[i * width] = std::numeric_limits<double>::quiet_NaN();
        }
        continue;
      }
      const double* from = cells->numbers.data() + rows.first + tile;
      for (int64_t i = 0; i < count; ++i) to[i * width] = from[i];
    }
  }
}

absl::Status CopyIntegers(const Source& source, Rows rows, int64_t* out) {
  if (source.cells == nullptr) {
    std::fill_n(out, rows.count, 0);
    return absl::OkStatus();
  }
  const bool may_exceed = source.schema->kind == ColumnKind::kInteger;
  for (int64_t i = 0; i < rows.count; ++i) {
    if (may_exceed && source.cells->ExceedsInt64(rows.first + i)) {
      return DataError("column `", source.schema->name,
                       "` holds an integer beyond the range of int64; read it "
                       "as floating-point numbers, or store it as text");
    }
    out[i] = source.cells->integers[rows.first + i];
  }
  return absl::OkStatus();
}

void CopyStrings(const Source& source, Rows rows, std::string* out) {
  if (source.cells == nullptr) {
    std::fill_n(out, rows.count, kMissingString);
  } else {
    std::copy_n(source.cells->texts.begin() + rows.first, rows.count, out);
  }
}

void MarkComplete(const std::vector<Source>& sources, Rows rows, bool* out) {
  std::fill_n(out, rows.count, true);
  for (const auto& [schema, cells] : sources) {
    for (int64_t i = 0; i < rows.count; ++i) {
      const int64_t row = rows.first + i;
      out[i] &= cells != nullptr && (schema->kind == ColumnKind::kFloat
                                         ? !std::isnan(cells->numbers[row])
                                         : cells->present[row] != 0);
    }
  }
}

absl::Status CopyRows(ReadForm form, const std::vector<Source>& sources,
                      Rows rows, Tensor& tensor, int64_t at) {
  switch (form) {
    case ReadForm::kMatrix:
    case ReadForm::kVector:
      CopyNumbers(sources, rows,
                  tensor.mutable_data<double>() + at * std::ssize(sources));
      break;
    case ReadForm::kIntegers:
      return CopyIntegers(sources[0], rows,
                          tensor.mutable_data<int64_t>() + at);
    case ReadForm::kStrings:
      CopyStrings(sources[0], rows, tensor.mutable_data<std::string>() + at);
      break;
    case ReadForm::kComplete:
      MarkComplete(sources, rows, tensor.mutable_data<bool>() + at);
  }
  return absl::OkStatus();
}

class Partitioner final : public PartitionSource {
 public:
  Partitioner(std::vector<ColumnRead> reads, const Partitioning& partitioning)
      : reads_(std::move(reads)),
        partition_rows_(partitioning.partition_rows),
        rows_left_(partitioning.rows) {}

  absl::Status Start(const TableFile& file, const ScanOptions& scan) {
    const std::vector<ColumnSchema>& schema = file.columns();
    std::map<std::string_view, Source> by_name;
    for (const ColumnRead& read : reads_) {
      for (const std::string& name : read.columns) by_name[name] = {};
    }
    std::vector<int> scanned;
    // Sources point into the batch, so it must not move.
    batch_.reserve(by_name.size());
    for (int i = 0; i < std::ssize(schema); ++i) {
      const auto found = by_name.find(schema[i].name);
      if (found == by_name.end()) continue;
      found->second.schema = &schema[i];
      if (schema[i].kind == ColumnKind::kNull) continue;
      found->second.cells = &batch_.emplace_back();
      scanned.push_back(i);
    }
    for (const ColumnRead& read : reads_) {
      std::vector<Source>& sources = sources_.emplace_back();
      for (const std::string& name : read.columns) {
        sources.push_back(by_name[name]);
      }
    }
    if (scanned.empty()) {
      unread_.count = rows_left_;
    } else {
      needs_trim_ = rows_left_ >= kLargeScanCells / std::ssize(scanned);
      ASSIGN_OR_RETURN(reader_, file.Scan(std::move(scanned), scan));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Partition>> Next() override {
    if (rows_left_ == 0) return std::nullopt;
    // By now a cache has evicted what it must for these rows. glibc would keep
    // that, and the last scan's batch, for the threads that allocated them.
    if (std::exchange(needs_trim_, false)) malloc_trim(0);
    ASSIGN_OR_RETURN(Partition partition,
                     Allocate(std::min(partition_rows_, rows_left_)));
    for (int64_t at = 0; at < partition.rows;) {
      if (unread_.count == 0) {
        unread_.first = 0;
        ASSIGN_OR_RETURN(unread_.count, reader_->Next(batch_));
      }
      const Rows rows{unread_.first,
                      std::min(unread_.count, partition.rows - at)};
      for (size_t i = 0; i < reads_.size(); ++i) {
        RETURN_IF_ERROR(CopyRows(reads_[i].form, sources_[i], rows,
                                 partition.reads[i], at));
      }
      unread_ = {rows.first + rows.count, unread_.count - rows.count};
      at += rows.count;
    }
    rows_left_ -= partition.rows;
    if (rows_left_ == 0) reader_.reset();
    return partition;
  }

 private:
  absl::StatusOr<Partition> Allocate(int64_t rows) const {
    Partition partition{.rows = rows};
    for (const ColumnRead& read : reads_) {
      Shape shape = {rows};
      if (read.form == ReadForm::kMatrix) {
        shape.push_back(std::ssize(read.columns));
      }
      ASSIGN_OR_RETURN(partition.reads.emplace_back(),
                       Tensor::Allocate(DTypeOf(read.form), std::move(shape)));
    }
    return partition;
  }

  const std::vector<ColumnRead> reads_;
  const int64_t partition_rows_;
  int64_t rows_left_;
  bool needs_trim_ = false;
  std::unique_ptr<BatchReader> reader_;
  std::vector<Cells> batch_;
  // Of the batch.
  Rows unread_;
  // For each read.
  std::vector<std::vector<Source>> sources_;
};

}  // namespace

int64_t PartitionRows(size_t columns, size_t bytes) {
  const size_t rows = bytes / sizeof(double) / std::max<size_t>(columns, 1);
  return static_cast<int64_t>(
      std::bit_floor(std::clamp(rows, kMinPartitionRows, kMaxPartitionRows)));
}

absl::StatusOr<std::unique_ptr<PartitionSource>> ReadPartitions(
    const TableFile& file, std::vector<ColumnRead> reads,
    const Partitioning& partitioning) {
  auto source = std::make_unique<Partitioner>(std::move(reads), partitioning);
  RETURN_IF_ERROR(source->Start(file, partitioning.scan));
  return source;
}

}  // namespace insitu
