#ifndef SERVER_ENGINE_SUPPORT_H_
#define SERVER_ENGINE_SUPPORT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/ops/graph.h"
#include "common/types/tensor.h"

namespace insitu {

// A column that too few rows stand behind.
struct ThinColumn {
  // Unset if it is the product of two vectors.
  std::optional<int> operand;
  int64_t column = 0;
};

// Counts the rows behind each column that enters a reduction, as the op's
// Disclosure asks. A column is no longer read once it reaches the threshold, so
// dense data costs a few rows per partition.
class SupportCounters {
 public:
  // Which rows count. The product is that of the operands 0 and 1.
  enum class Test : uint8_t {
    kNonZero,
    kNonZeroNumber,
    kNotNan,
    kNonZeroProduct,
  };
  // Gives an int64 vector: how many rows of a block pass the test in each of
  // the operand's columns, up to the threshold at least.
  using CountBlock = absl::FunctionRef<absl::StatusOr<Tensor>(
      Test test, int operand, int64_t threshold)>;

  // Counts nothing.
  SupportCounters() = default;
  SupportCounters(const Graph& graph, const Node& reduction, int64_t threshold);

  // Takes a block of the reduction's inputs.
  absl::Status Count(absl::Span<const Tensor> inputs);
  // Likewise, for a block that is not in this process's memory.
  absl::Status CountWith(CountBlock count);
  // `other` is for the same reduction.
  void Merge(const SupportCounters& other);

  // The first column with some rows, but fewer than the threshold.
  std::optional<ThinColumn> FindThinColumn() const;

 private:
  struct Counter {
    Test test;
    int operand;
    std::vector<int64_t> counts;
    std::vector<int64_t> open;  // The columns that are below the threshold.
  };

  void AddCounter(Test test, int operand, int64_t columns);
  // The operand as [rows, columns].
  absl::StatusOr<Tensor> RowsFirst(absl::Span<const Tensor> inputs,
                                   int operand) const;
  template <typename T>
  void Scan(Counter& counter, const Tensor& x, const Tensor& factor) const;

  const Node* reduction_ = nullptr;
  int64_t threshold_ = 0;
  std::vector<Counter> counters_;
};

}  // namespace insitu

#endif  // SERVER_ENGINE_SUPPORT_H_
