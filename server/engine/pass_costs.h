// What the nodes of a pass over rows took, for a profile.
#ifndef SERVER_ENGINE_PASS_COSTS_H_
#define SERVER_ENGINE_PASS_COSTS_H_

#include <chrono>
#include <cstdint>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "common/ops/graph.h"

namespace insitu {

struct NodeCost {
  int64_t time_ns = 0;  // Added up over threads.
  // Those that the node gave, or that a reduction covered.
  int64_t rows = 0;
};
using NodeCosts = absl::flat_hash_map<const Node*, NodeCost>;

// Thread-safe. Both figures tell of the data, so a site must gate them.
class PassCosts {
 public:
  // One thread's share, which it adds when it ends. It does nothing, and reads
  // no clock, if `total` is null.
  class Stopwatch {
   public:
    explicit Stopwatch(PassCosts* total) : total_(total) { Restart(); }
    ~Stopwatch() {
      if (total_ != nullptr) total_->Add(costs_);
    }
    Stopwatch(const Stopwatch&) = delete;
    Stopwatch& operator=(const Stopwatch&) = delete;

    void Restart() {
      if (total_ != nullptr) last_ = std::chrono::steady_clock::now();
    }
    // Gives the node the time since the last call.
    void Charge(const Node& node) {
      if (total_ != nullptr) Lap(node, 0);
    }
    // Also counts the block that it has just run on. `values` has an entry for
    // each of the graph's.
    void ChargeBlock(const Graph& graph, const Node& node,
                     absl::Span<const Tensor> values) {
      if (total_ != nullptr) Lap(node, RowsOfBlock(graph, node, values));
    }

   private:
    static int64_t RowsOfBlock(const Graph& graph, const Node& node,
                               absl::Span<const Tensor> values);
    void Lap(const Node& node, int64_t rows);

    PassCosts* const total_;
    std::chrono::steady_clock::time_point last_;
    NodeCosts costs_;
  };

  void Add(const NodeCosts& costs);
  // Leaves it empty.
  NodeCosts Take();

 private:
  absl::Mutex mutex_;
  NodeCosts costs_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_ENGINE_PASS_COSTS_H_
