#ifndef SERVER_ENGINE_COMBINER_H_
#define SERVER_ENGINE_COMBINER_H_

#include <cstdint>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/types/tensor.h"

namespace insitu {

using Tensors = absl::InlinedVector<Tensor, 2>;

// What a combiner kept back for being too small.
struct Withheld {
  int64_t rows = 0;       // In cells that were dropped whole.
  int64_t rows_left = 0;  // In the other cells.
  bool any = false;       // Also true if only a statistic was dropped.
};

// The state of one reduction over consecutive rows, starting with none. The
// same class reduces a block, merges partitions, merges sites, and reduces a
// whole local array. Not thread-safe.
class Combiner {
 public:
  virtual ~Combiner() = default;

  // Adds the next rows: the op's inputs, sliced along their aligned axes.
  virtual absl::Status Accumulate(absl::Span<const Tensor> inputs) = 0;
  // Adds the state of the next rows. It may come from a peer, so it is checked.
  virtual absl::Status Merge(absl::Span<const Tensor> state) = 0;
  // In place of Merge between a site's partitions, for a combiner that knows
  // more than its state may tell. Returns whether it took over `later`.
  virtual bool Absorb(Combiner& /*later*/) { return false; }

  // For a result with cells: forgets each one that fewer than `min_cell` rows
  // stand behind, and flags that in the state.
  virtual Withheld WithholdSmallCells(int64_t /*min_cell*/) { return {}; }

  // Either of these ends the combiner's use. The state is what leaves a site.
  virtual absl::StatusOr<Tensors> TakeState() = 0;
  virtual absl::StatusOr<Tensors> Finalize() = 0;
};

// A combiner whose state is a fixed list of contiguous tensors.
class FixedCombiner : public Combiner {
 public:
  absl::Status Merge(absl::Span<const Tensor> state) final;
  absl::StatusOr<Tensors> TakeState() override { return std::move(state_); }

 protected:
  explicit FixedCombiner(Tensors empty_state)
      : state_(std::move(empty_state)) {}

  // `state` has the types and shapes of this one's.
  virtual void MergeChecked(absl::Span<const Tensor> state) = 0;

  Tensor& part(int index) { return state_[index]; }

 private:
  Tensors state_;
};

absl::Status MalformedStateError();

}  // namespace insitu

#endif  // SERVER_ENGINE_COMBINER_H_
