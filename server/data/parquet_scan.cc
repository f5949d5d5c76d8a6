#include "server/data/parquet_scan.h"

#include <algorithm>
#include <utility>

#include "arrow/memory_pool.h"
#include "common/base/errors.h"
#include "parquet/metadata.h"
#include "server/data/parquet_chunk.h"
#include "server/data/parquet_column.h"

namespace insitu {
namespace {

// A batch of this many cells stays in the L2 cache until it is transposed.
constexpr int64_t kBatchCells = 1 << 16;
constexpr int64_t kMinBatchRows = 64;
constexpr int64_t kMaxBatchRows = 4096;
// Each batch reads a parked column's pages again, so batches are longer then.
constexpr int64_t kParkedBatchBytes = 18 << 20;
constexpr int64_t kMinParkedBatchRows = 8192;
constexpr int64_t kMaxParkedBatchRows = 32768;
// Freeing more than this in one batch is worth a call to the system.
constexpr int64_t kReleaseBytes = 4 << 20;

int64_t ParkedBatchRows(const std::vector<ParquetLeaf>& leaves) {
  int64_t row_bytes = 0;
  for (const ParquetLeaf& leaf : leaves) {
    row_bytes += Cells::BytesPerRow(leaf.kind);
  }
  return std::clamp(kParkedBatchBytes / row_bytes, kMinParkedBatchRows,
                    kMaxParkedBatchRows);
}

class ParquetScan final : public BatchReader {
 public:
  ParquetScan(FileBytes file, const parquet::FileMetaData& metadata,
              std::vector<ParquetLeaf> leaves, const ScanOptions& options)
      : file_(std::move(file)),
        metadata_(metadata),
        leaves_(std::move(leaves)),
        max_page_bytes_(options.max_page_bytes),
        batch_rows_(std::clamp(kBatchCells / std::ssize(leaves_), kMinBatchRows,
                               kMaxBatchRows)),
        parked_batch_rows_(ParkedBatchRows(leaves_)),
        next_group_(options.first_group) {}
  ParquetScan(const ParquetScan&) = delete;
  ParquetScan& operator=(const ParquetScan&) = delete;

  ~ParquetScan() override {
    const int64_t before = pool_->bytes_allocated();
    chunks_.clear();
    ReleaseFreedSince(before);
  }

  absl::StatusOr<int64_t> Next(std::vector<Cells>& batch) override {
    const int64_t before = pool_->bytes_allocated();
    auto rows = CatchingParquet([&] { return Decode(batch); });
    ReleaseFreedSince(before);
    return rows;
  }

 private:
  absl::StatusOr<int64_t> Decode(std::vector<Cells>& batch) {
    while (rows_read_ == group_rows_) OpenNextGroup();
    const int64_t rows = std::min(group_rows_ - rows_read_,
                                  parked_ ? parked_batch_rows_ : batch_rows_);
    rows_read_ += rows;
    parked_ = false;
    for (size_t i = 0; i < leaves_.size(); ++i) {
      ParquetChunk& chunk = *chunks_[i];
      page_bytes_ -= chunk.held_bytes();
      batch[i].Reset(leaves_[i].kind, rows);
      for (int64_t at = 0; at < rows;) {
        ASSIGN_OR_RETURN(const int64_t count,
                         DecodeCells(chunk.Reader(), rows - at, batch[i], at));
        if (count <= 0) return CorruptParquetError();
        at += count;
      }
      leaves_[i].missing->Apply(leaves_[i].kind, batch[i]);
      // One column is held whatever its size: parking it would save nothing.
      if (page_bytes_ > 0 &&
          page_bytes_ + chunk.held_bytes() > max_page_bytes_) {
        chunk.Park(rows_read_);
        parked_ = true;
      }
      page_bytes_ += chunk.held_bytes();
    }
    return rows;
  }

  void OpenNextGroup() {
    const int group = next_group_++;
    chunks_.clear();
    page_bytes_ = 0;
    rows_read_ = 0;
    group_rows_ = metadata_.RowGroup(group)->num_rows();
    if (group_rows_ == 0) return;
    for (const ParquetLeaf& leaf : leaves_) {
      chunks_.push_back(
          ParquetChunk::Open(file_, metadata_, group, leaf.index));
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
  const FileBytes file_;
  const parquet::FileMetaData& metadata_;
  const std::vector<ParquetLeaf> leaves_;
  const int64_t max_page_bytes_;
  const int64_t batch_rows_;
  const int64_t parked_batch_rows_;
  int next_group_;
  // Of the row group.
  std::vector<std::unique_ptr<ParquetChunk>> chunks_;
  int64_t group_rows_ = 0;
  int64_t rows_read_ = 0;
  int64_t page_bytes_ = 0;
  // The last batch parked a column.
  bool parked_ = false;
};

}  // namespace

absl::Status CorruptParquetError() {
  return DataError(
      "the file is corrupt, truncated, encrypted or not Parquet; copy or "
      "export it again, or set `format`");
}

std::unique_ptr<BatchReader> ScanParquet(FileBytes file,
                                         const parquet::FileMetaData& metadata,
                                         std::vector<ParquetLeaf> leaves,
                                         const ScanOptions& options) {
  return std::make_unique<ParquetScan>(std::move(file), metadata,
                                       std::move(leaves), options);
}

}  // namespace insitu
