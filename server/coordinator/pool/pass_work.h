#ifndef SERVER_COORDINATOR_POOL_PASS_WORK_H_
#define SERVER_COORDINATOR_POOL_PASS_WORK_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/coordinator/pool/lineage.h"
#include "server/coordinator/pool/work.h"

namespace insitu {

// A pass as one task for each partition. A worker is first sent the blocks that
// it lacks, and computes again the persisted partitions that it lacks.
class PassWork : public PoolWork {
 public:
  // At most one of these is set.
  struct Sink {
    const DataOrigin* keep = nullptr;
    std::optional<internal::PoolTask::Write> write;  // Without its file.
  };

  // `pass` and `sink.keep` must outlive it.
  PassWork(const PassRecipe& pass, Sink sink)
      : pass_(pass), sink_(std::move(sink)), files_(pass.rows.size()) {}

  Traits traits() const override;
  std::string Describe(size_t task) const override;
  int64_t BytesHeld(size_t task, PoolMember& member) const override;
  std::unique_ptr<TaskAttempt> Begin(size_t task, PoolMember& member) override;

  // What the try that finished the task has written.
  const std::string& FileOf(size_t task) const { return files_[task]; }

 private:
  class Attempt;

  const PassRecipe& pass_;
  const Sink sink_;
  uint64_t last_file_ = 0;
  std::vector<std::string> files_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_PASS_WORK_H_
