#ifndef SERVER_ENGINE_SITE_COMBINER_H_
#define SERVER_ENGINE_SITE_COMBINER_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common/base/stop_token.h"
#include "server/engine/combiner.h"

namespace insitu {

// The combiner of a reduction whose axis rule is kSiteWhole. It keeps the
// blocks that it is given, and reduces them together. Its state never holds a
// row, and Merge is for the states of whole sites.
class SiteCombiner : public Combiner {
 public:
  // The inputs have their rows in front.
  absl::Status Accumulate(absl::Span<const Tensor> inputs) final;
  // How a site's partitions merge.
  void TakeRowsOf(SiteCombiner& later);
  // Reduces the rows so far, as those of one site. It must come before
  // CheckRelease; TakeState and Finalize fail while rows wait for it.
  absl::Status Close(const StopToken* stop);

  absl::StatusOr<Tensors> TakeState() final;
  absl::StatusOr<Tensors> Finalize() final;

  // A refusal, if too few rows stand behind the state in a way that only the op
  // can tell.
  virtual absl::Status CheckRelease(int64_t min_rows,
                                    int64_t min_cell) const = 0;

 protected:
  // The inputs are contiguous, and have at least one row. `stop` may be null.
  virtual absl::Status ReduceSite(absl::Span<const Tensor> inputs,
                                  const StopToken* stop) = 0;
  virtual absl::StatusOr<Tensors> TakeClosedState() = 0;
  virtual absl::StatusOr<Tensors> FinalizeClosed() = 0;

 private:
  absl::Status CheckClosed() const;

  std::vector<Tensors> blocks_;
};

// Null for any other combiner, and for null.
inline SiteCombiner* AsSiteCombiner(Combiner* combiner) {
  return dynamic_cast<SiteCombiner*>(combiner);
}

}  // namespace insitu

#endif  // SERVER_ENGINE_SITE_COMBINER_H_
