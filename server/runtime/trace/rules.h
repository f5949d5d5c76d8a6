// Axis rules: for each ONNX op, where the rows of its inputs end up.
#ifndef SERVER_RUNTIME_TRACE_RULES_H_
#define SERVER_RUNTIME_TRACE_RULES_H_

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/errors.h"  // IWYU pragma: export
#include "server/runtime/trace/step.h"

namespace insitu::tracing {

// The row axis of each output. The last entry stands for any further ones.
using Placement = absl::StatusOr<std::vector<RowAxis>>;

struct Rule {
  // Called if an input depends on the rows. Every input is then sized, and only
  // those in `extent_inputs` are extents; so without any, some input has rows.
  // The tracer checks the outputs' lengths against the result.
  Placement (*place)(const Step&);
  // A bit for each input that may hold the row count.
  uint32_t extent_inputs = 0;
};

class RuleTable {
 public:
  static const RuleTable& Get();

  // Null if the op has no rule.
  const Rule* Find(std::string_view op) const;
  void Add(std::initializer_list<std::string_view> ops, Rule rule);

 private:
  absl::flat_hash_map<std::string_view, Rule> rules_;
};

void AddArithmeticRules(RuleTable& table);
void AddIndexingRules(RuleTable& table);
void AddLayoutRules(RuleTable& table);
void AddMlRules(RuleTable& table);
void AddNetworkRules(RuleTable& table);

// The axis of an input that an op slices along with the rows.
struct Aligned {
  // If negative, every row sees all of the input, which may not have rows.
  int axis = -1;
  // An input without rows will do, if this axis has length 1.
  bool broadcasts = false;
};

// For an op that treats slices along these axes alike and independently.
// Inputs beyond `inputs` are seen whole. Some input must have rows.
Placement Keep(const Step& step, absl::Span<const Aligned> inputs,
               absl::Span<const int> output_axes);

// The row axis of the first input, or a refusal if it has none.
absl::StatusOr<int> DataRowAxis(const Step& step);
// The attribute `axis`, for a tensor of the given rank.
absl::StatusOr<int> AxisAttribute(const Step& step, int rank);
// Step::Axes, or a refusal.
absl::StatusOr<std::vector<int64_t>> KnownAxes(const Step& step, int input,
                                               int rank);

// Rules that several families use. Only the first input may have rows: on any
// axis, or on the first of two or more.
Placement KeepAnyAxis(const Step& step);
Placement KeepBatchAxis(const Step& step);

// Where the rows of `fact` are once it is reshaped so that `axis` has `before`
// elements on the axes before it and `after` on those after it.
Placement Regroup(const Fact& fact, int axis, int64_t before, int64_t after);

}  // namespace insitu::tracing

#endif  // SERVER_RUNTIME_TRACE_RULES_H_
