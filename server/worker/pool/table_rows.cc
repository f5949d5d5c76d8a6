#include "server/worker/pool/table_rows.h"

#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/program/compilation_key.h"
#include "common/program/instruction.h"
#include "common/program/stable_bytes.h"
#include "common/program/type_proto.h"
#include "common/program/value_codec.h"

namespace insitu {
namespace {

// Passes a scan on, and caches each read that finds room, once it is whole.
class CachingScan final : public PartitionSource {
 public:
  explicit CachingScan(ReadCache& cache) : cache_(cache) {}

  // For each of the scan's reads, before Start().
  void Expect(std::string key, const ColumnRead& read, int64_t rows) {
    const int64_t width =
        read.form == ReadForm::kMatrix ? std::ssize(read.columns) : 1;
    Collected& collected = reads_.emplace_back(cache_.Begin(std::move(key)));
    if (width > kMaxElements / std::max<int64_t>(rows, 1) ||
        !cache_.Reserve(*collected.draft,
                        rows * width * SizeOf(DTypeOf(read.form)))) {
      collected.draft.reset();
    }
  }

  void Start(std::unique_ptr<PartitionSource> scan) { scan_ = std::move(scan); }

  absl::StatusOr<std::optional<Partition>> Next() override {
    ASSIGN_OR_RETURN(std::optional<Partition> chunk, scan_->Next());
    for (size_t i = 0; i < reads_.size(); ++i) {
      auto& [draft, bytes] = reads_[i];
      if (!draft) continue;
      if (chunk) {
        // Text takes more than could be reserved ahead.
        bytes += chunk->reads[i].ByteSize();
        draft->chunks.tensors.push_back(chunk->reads[i]);
        if (cache_.Reserve(*draft, bytes)) continue;
      } else {
        cache_.Insert(*std::move(draft));
      }
      draft.reset();
    }
    return chunk;
  }

 private:
  struct Collected {
    std::optional<ReadCache::Draft> draft;  // Unless it has no room.
    int64_t bytes = 0;
  };

  ReadCache& cache_;
  std::vector<Collected> reads_;
  std::unique_ptr<PartitionSource> scan_;
};

// Keeps a cached read in use for as long as its chunks are.
class CachedRead final : public PartitionSource {
 public:
  explicit CachedRead(BlockRef read)
      : read_(std::move(read)), chunks_(ChunksOf(read_->tensors)) {}

  absl::StatusOr<std::optional<Partition>> Next() override {
    return chunks_->Next();
  }

 private:
  const BlockRef read_;
  const std::unique_ptr<PartitionSource> chunks_;
};

// It starts with the block's key, so freeing the block frees its reads.
std::string KeyOfTable(const internal::PoolTask::Table& table) {
  return absl::StrCat(table.block(), "\n", Sha256Hex(StableBytes(table)));
}

std::string KeyOfRead(const std::string& table, const ColumnRead& read) {
  CompilationKey key;
  key.AddText(NameOf(read.form));
  for (const std::string& column : read.columns) key.AddText(column);
  return table + std::move(key).Take();
}

// Null if the table's block is missing.
absl::StatusOr<std::unique_ptr<PartitionSource>> ScanTable(
    const internal::PoolTask::Table& table, std::vector<ColumnRead> reads,
    PoolFiles& files, TaskBlocks& blocks, const StopToken& stop) {
  const std::vector<ColumnSchema> columns = SchemaFromProto(table.columns());
  if (table.has_file()) {
    return files.Read(table.file(), columns, std::move(reads), stop);
  }
  ASSIGN_OR_RETURN(const std::vector<Tensor>* tensors,
                   blocks.Get(table.block()));
  if (tensors == nullptr) return nullptr;
  ASSIGN_OR_RETURN(Table cells, TableOfTensors(columns, *tensors));
  return ReadTable(std::move(cells), std::move(reads));
}

}  // namespace

std::vector<ColumnSchema> SchemaFromProto(
    const google::protobuf::RepeatedPtrField<v1::ColumnSchema>& columns) {
  std::vector<ColumnSchema> schema;
  for (const v1::ColumnSchema& column : columns) {
    schema.push_back(FromProto(column));
  }
  return schema;
}

absl::StatusOr<Table> TableOfTensors(absl::Span<const ColumnSchema> columns,
                                     absl::Span<const Tensor> tensors) {
  if (tensors.size() != 2 * columns.size()) {
    return PlanError(tensors.size(), " tensor(s) do not make ", columns.size(),
                     " column(s)");
  }
  Table table;
  for (size_t i = 0; i < columns.size(); ++i) {
    table.columns.push_back({columns[i], tensors[2 * i], tensors[2 * i + 1]});
  }
  Value value = std::move(table);
  RETURN_IF_ERROR(CheckValue(value));
  return std::get<Table>(std::move(value));
}

absl::Status AddTableRows(const internal::PoolTask::Table& table, int64_t rows,
                          std::vector<LeafRead> reads, PoolFiles& files,
                          TaskBlocks& blocks, const StopToken& stop,
                          LeafRows& out) {
  // Files without rows have no part to name.
  if (rows == 0 && !table.has_block() && table.file().rows() == 0) {
    return absl::OkStatus();
  }
  if (!table.has_block() && !table.has_file()) {
    return PlanError("a table has no source");
  }
  const std::string table_key = KeyOfTable(table);
  auto scan = std::make_unique<CachingScan>(blocks.reads());
  // All hits come first, so that no miss takes the place of one.
  std::vector<std::string> keys;
  std::vector<int> leaves;
  std::vector<ColumnRead> uncached;
  for (LeafRead& wanted : reads) {
    std::string key = KeyOfRead(table_key, wanted.read);
    if (BlockRef hit = blocks.reads().Find(key)) {
      out.Add(std::make_unique<CachedRead>(std::move(hit)), {wanted.leaf});
      continue;
    }
    keys.push_back(std::move(key));
    leaves.push_back(wanted.leaf);
    uncached.push_back(std::move(wanted.read));
  }
  if (uncached.empty()) {
    return table.has_file() ? files.CheckUnchanged(table.file().file())
                            : absl::OkStatus();
  }
  ASSIGN_OR_RETURN(std::unique_ptr<PartitionSource> source,
                   ScanTable(table, uncached, files, blocks, stop));
  if (source == nullptr) return absl::OkStatus();
  for (size_t i = 0; i < uncached.size(); ++i) {
    scan->Expect(std::move(keys[i]), uncached[i], rows);
  }
  scan->Start(std::move(source));
  out.Add(std::move(scan), std::move(leaves));
  return absl::OkStatus();
}

}  // namespace insitu
