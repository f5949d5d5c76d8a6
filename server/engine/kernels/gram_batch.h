#ifndef SERVER_ENGINE_KERNELS_GRAM_BATCH_H_
#define SERVER_ENGINE_KERNELS_GRAM_BATCH_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/tensor.h"

namespace insitu {

// Blocks of float64 rows on their way to a QR decomposition. Where their
// columns are far from dependent, the Cholesky factor of their Gram matrix can
// stand in for them, and costs a fraction of their reflections.
class GramBatch {
 public:
  explicit GramBatch(int64_t columns) : columns_(columns) {}

  // False if a full batch has too few rows for its factor to save work.
  bool pays() const;
  bool full() const;

  // Holds on to the block.
  absl::Status Add(const Tensor& block);

  // Rows with the Gram matrix of all that were added: the factor, or else the
  // blocks themselves. Empties the batch.
  std::vector<Tensor> TakeRows();

 private:
  int64_t capacity() const;

  const int64_t columns_;
  int64_t rows_ = 0;
  std::vector<Tensor> blocks_;
  std::optional<Tensor> gram_;  // Its upper triangle.
};

}  // namespace insitu

#endif  // SERVER_ENGINE_KERNELS_GRAM_BATCH_H_
