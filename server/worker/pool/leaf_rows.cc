#include "server/worker/pool/leaf_rows.h"

#include <algorithm>
#include <utility>

#include "common/base/errors.h"

namespace insitu {
namespace {

class ChunkList final : public PartitionSource {
 public:
  explicit ChunkList(std::vector<Tensor> chunks) : chunks_(std::move(chunks)) {}

  absl::StatusOr<std::optional<Partition>> Next() override {
    while (next_ < chunks_.size()) {
      const Tensor& chunk = chunks_[next_++];
      if (chunk.dim(0) > 0) return Partition{chunk.dim(0), {chunk}};
    }
    return std::nullopt;
  }

 private:
  const std::vector<Tensor> chunks_;
  size_t next_ = 0;
};

}  // namespace

std::unique_ptr<PartitionSource> ChunksOf(std::vector<Tensor> chunks) {
  return std::make_unique<ChunkList>(std::move(chunks));
}

void LeafRows::Add(std::unique_ptr<PartitionSource> source,
                   std::vector<int> leaves) {
  streams_.push_back({std::move(source), std::move(leaves)});
}

absl::Status LeafRows::Refill(Stream& stream) const {
  stream.taken = 0;
  ASSIGN_OR_RETURN(std::optional<Partition> next, stream.source->Next());
  if (!next) return absl::OkStatus();
  for (size_t i = 0; i < stream.leaves.size(); ++i) {
    TensorType expected = stage_.TypeOfLeaf(stream.leaves[i]);
    expected.shape[0] = next->rows;
    const TensorType given = {next->reads[i].dtype(), next->reads[i].shape()};
    if (given != expected) {
      return PlanError("a leaf is ", TypeText(given), ", but the stage says ",
                       TypeText(expected));
    }
  }
  stream.chunk = *std::move(next);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Partition>> LeafRows::Next() {
  Partition zipped = {.rows = longest_};
  for (Stream& stream : streams_) {
    // Also after the last row, so that each source sees its end.
    if (stream.chunk.rows == 0) {
      RETURN_IF_ERROR(Refill(stream));
    }
    const int64_t ready = stream.chunk.rows - stream.taken;
    if (ready > rows_left_ || (ready == 0 && rows_left_ > 0)) {
      return PlanError("a leaf has ", ready == 0 ? "fewer" : "more",
                       " rows than the task");
    }
    zipped.rows = std::min(zipped.rows, ready);
  }
  if (rows_left_ == 0) {
    streams_.clear();
    return std::nullopt;
  }
  zipped.reads.resize(stage_.leaves().size());
  for (Stream& stream : streams_) {
    for (size_t i = 0; i < stream.leaves.size(); ++i) {
      zipped.reads[stream.leaves[i]] =
          stream.chunk.reads[i].Sliced(0, stream.taken, zipped.rows);
    }
    stream.taken += zipped.rows;
    if (stream.taken == stream.chunk.rows) stream.chunk = {};
  }
  rows_left_ -= zipped.rows;
  return zipped;
}

}  // namespace insitu
