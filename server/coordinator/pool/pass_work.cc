#include "server/coordinator/pool/pass_work.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "common/base/errors.h"
#include "server/coordinator/pool/task_messages.h"

namespace insitu {
namespace {

// How often a worker may say that it lacks one block for one task.
constexpr int kMaxMisses = 4;

}  // namespace

class PassWork::Attempt : public TaskAttempt {
 public:
  Attempt(PassWork& work, size_t partition, PoolMember& member)
      : work_(work), partition_(partition), member_(member) {}

  absl::StatusOr<std::optional<MemberRequest>> Next() override {
    while (const DataOrigin* lost = FirstLost()) recomputing_.push_back(lost);
    std::vector<SendableBlock> lacking;
    bool must_wait = false;
    for (SendableBlock& block : SendableBlocks(pass(), partition_)) {
      // A worker that is short of room may drop one block to store another.
      const Holds holds =
          most_misses_ > 1 ? Holds::kNo : member_.Has(block.key);
      if (holds == Holds::kSoon && block.is_broadcast) {
        must_wait = true;
      } else if (holds != Holds::kYes) {
        lacking.push_back(std::move(block));
      }
    }
    if (must_wait) return std::nullopt;
    // Broadcast blocks go ahead, so that the worker's other tasks wait only for
    // the transfer, and not for this task.
    is_delivering_ = misses_.empty() &&
                     std::ranges::any_of(lacking, &SendableBlock::is_broadcast);
    if (is_delivering_) {
      std::erase_if(lacking,
                    [](const auto& block) { return !block.is_broadcast; });
      return DeliveryOf(lacking);
    }
    ASSIGN_OR_RETURN(MemberRequest request,
                     TaskOf(pass(), partition_, lacking));
    AddSink(request);
    return request;
  }

  absl::StatusOr<Progress> Take(const MemberReply& reply) override {
    const internal::PoolReply& proto = reply.proto;
    if (proto.has_error()) {
      ErrorDetail detail;
      // Lineage is of another program.
      if (proto.has_instruction() && recomputing_.empty()) {
        detail.instruction = proto.instruction();
      }
      return WithPrefix(WithDetail(WorkerError(member_, proto), detail),
                        proto.has_instruction()
                            ? pass().LineOf(proto.instruction())
                            : pass().LineOf());
    }
    if (!proto.missing_blocks().empty()) {
      RETURN_IF_ERROR(AtWorker(NoteMisses(proto)));
      return Progress::kMoreToSend;
    }
    if (is_delivering_) return Progress::kMoreToSend;
    const bool has_sink = kept() != nullptr || work_.sink_.write.has_value();
    RETURN_IF_ERROR(
        AtWorker(CheckOutputs(pass(), partition_, has_sink, reply)));
    if (recomputing_.empty()) {
      work_.files_[partition_] = file_;
      return Progress::kDone;
    }
    RETURN_IF_ERROR(AtWorker(CheckRecomputed(proto.outputs(0).rows())));
    recomputing_.pop_back();
    return Progress::kRecomputed;
  }

 private:
  using Holds = PoolMember::Holds;

  // What the worker is to run next, and the data that it is to keep that as.
  const PassRecipe& pass() const {
    return recomputing_.empty() ? work_.pass_ : *recomputing_.back()->lineage;
  }
  const DataOrigin* kept() const {
    return recomputing_.empty() ? work_.sink_.keep : recomputing_.back();
  }

  const DataOrigin* FirstLost() {
    for (const PassRecipe::Leaf& leaf : pass().leaves) {
      if (leaf.data == nullptr || leaf.data->lineage == nullptr) continue;
      const BlockKey key = leaf.data->KeyOf(partition_);
      owners_.insert(key.owner);
      if (member_.Has(key) != Holds::kYes) return leaf.data.get();
    }
    return nullptr;
  }

  void AddSink(MemberRequest& request) {
    internal::PoolTask& task = *request.proto.mutable_task();
    if (kept() != nullptr) {
      request.made.push_back(kept()->KeyOf(partition_));
      task.mutable_keep()->set_block(request.made.back().text);
    } else if (work_.sink_.write) {
      file_ = absl::StrCat("try-", ++work_.last_file_, ".parquet");
      *task.mutable_write() = *work_.sink_.write;
      task.mutable_write()->set_file(file_);
    }
  }

  absl::Status NoteMisses(const internal::PoolReply& reply) {
    absl::flat_hash_set<std::string> needed;
    for (SendableBlock& block : SendableBlocks(pass(), partition_)) {
      needed.insert(std::move(block.key.text));
    }
    for (const PassRecipe::Leaf& leaf : pass().leaves) {
      if (leaf.data != nullptr)
        needed.insert(leaf.data->KeyOf(partition_).text);
    }
    bool is_any_needed = false;
    for (const std::string& key : reply.missing_blocks()) {
      if (needed.erase(key) == 0) continue;
      is_any_needed = true;
      most_misses_ = std::max(most_misses_, ++misses_[key]);
    }
    if (!is_any_needed) {
      return absl::InternalError("it asks for a block that is not the task's");
    }
    if (most_misses_ <= kMaxMisses) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat(
        "it keeps dropping the data of ", work_.Describe(partition_),
        " before it can use it; raise its `memory_mb` or `spill_mb`"));
  }

  absl::Status CheckRecomputed(int64_t rows) const {
    const int64_t expected = recomputing_.back()->rows[partition_];
    if (rows == expected) return absl::OkStatus();
    return DataError("partition ", partition_, " of a persisted value had ",
                     expected, " rows, but has ", rows,
                     " when it is computed again");
  }

  absl::Status AtWorker(const absl::Status& status) const {
    if (status.ok()) return status;
    return WithPrefix(WithPrefix(status, member_.name()), pass().LineOf());
  }

  PassWork& work_;
  const size_t partition_;
  PoolMember& member_;
  // Each is needed by the one before it.
  std::vector<const DataOrigin*> recomputing_;
  // They keep the blocks of lineage that the analyst has dropped.
  absl::flat_hash_set<std::shared_ptr<const void>> owners_;
  absl::flat_hash_map<std::string, int> misses_;
  int most_misses_ = 0;
  bool is_delivering_ = false;
  std::string file_;
};

PoolWork::Traits PassWork::traits() const {
  return {.tasks = pass_.rows.size(),
          .pins = pass_.pins,
          .line = pass_.LineOf(),
          .lineage_depth = pass_.depth};
}

std::string PassWork::Describe(size_t task) const {
  std::string text = absl::StrCat("partition ", task);
  for (const PassRecipe::Leaf& leaf : pass_.leaves) {
    if (leaf.data == nullptr || leaf.data->parts.empty()) continue;
    return absl::StrCat(text, " (", leaf.data->parts[task].file().path(), ")");
  }
  return text;
}

int64_t PassWork::BytesHeld(size_t task, PoolMember& member) const {
  // An empty partition has its place too.
  const int64_t rows = pass_.rows[task] + 1;
  int64_t bytes = 0;
  absl::flat_hash_set<const DataOrigin*> counted;
  for (const PassRecipe::Leaf& leaf : pass_.leaves) {
    if (leaf.array) {
      const Tensor& array = leaf.array->tensor;
      const BlockKey key =
          KeyOfRows(*leaf.array->key, pass_.first_rows[task], pass_.rows[task]);
      if (member.Has(key) == PoolMember::Holds::kNo) continue;
      bytes += rows * (array.size() / std::max<int64_t>(array.dim(0), 1)) *
               SizeOf(array.dtype());
    } else if (leaf.data != nullptr && counted.insert(leaf.data.get()).second &&
               member.Has(leaf.data->KeyOf(task)) != PoolMember::Holds::kNo) {
      bytes += rows * leaf.data->row_bytes;
    }
  }
  return bytes;
}

std::unique_ptr<TaskAttempt> PassWork::Begin(size_t task, PoolMember& member) {
  return std::make_unique<Attempt>(*this, task, member);
}

}  // namespace insitu
