// The declaration of an op. The planner, the engine and the release gate know
// an op by this alone; none of them looks at its name.
#ifndef COMMON_OPS_OP_DEF_H_
#define COMMON_OPS_OP_DEF_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/ops/attributes.h"
#include "common/types/dtype.h"
#include "common/types/shape.h"

namespace insitu {

struct TensorType {
  DType dtype = DType::kFloat64;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool operator==(const TensorType&) const = default;
};

// "float64(rows, 3)".
std::string TypeText(const TensorType& type);

class Model;
class StopToken;

// A use of a primitive op.
struct OpCall {
  const Attributes& attributes;
  absl::Span<const TensorType> inputs;
  // For an op that runs a model, whose inference may take long.
  const Model* model = nullptr;
  const StopToken* stop = nullptr;
};

// What an op does with one axis of one input.
struct AxisRule {
  enum class Kind : uint8_t {
    kWhole,      // Needs the entire axis.
    kKeep,       // Slices along the axis are independent.
    kSiteWhole,  // As kReduce, but its combiner needs all of a site's slices.
    kFilter,     // Keeps the slices that its last input, a mask, selects.
    kReduce,     // Results on slices merge through the op's combiner.
    kExtent,     // As kReduce, but reads only the length.
  };
  static constexpr int kNoAxis = -1;
  // For `output_axis`: each output's type says where it has the rows.
  static constexpr int kAxisOfEachType = -2;

  Kind kind = Kind::kWhole;
  // For each input, the axis that must be sliced along with this one, or
  // kNoAxis if every slice needs all of that input.
  absl::InlinedVector<int, 4> aligned;
  // For kKeep and kFilter: where the axis is in the outputs.
  int output_axis = kNoAxis;

  bool RemovesAxis() const {
    return kind == Kind::kReduce || kind == Kind::kExtent;
  }
};

// How a combiner's state is written so that sites' states add up.
enum class AdditiveForm : uint8_t {
  kNone,
  kSums,     // One tensor, which adds element by element.
  kMoments,  // Counts, means and sums of squared deviations.
};

// What a site must check before it releases a reduction over its rows, beyond
// the number of rows. docs/policy.md has the rules.
struct Disclosure {
  // If not empty, the policy must allow this by name.
  std::string_view permission;
  // Each column of each input needs enough non-zero rows.
  bool support = false;
  // NaNs are skipped and counted: they add no support, and the rows that are
  // not NaN need support as well.
  bool skips_nan = false;
  // The two inputs are multiplied: they may not be too wide, and two vectors
  // also need support for their product.
  bool product = false;
  // The result has cells, which are withheld one by one.
  bool cells = false;
  // Secure aggregation needs one.
  AdditiveForm additive = AdditiveForm::kNone;
  // The result is a few flags. A column without enough support is left out of
  // them rather than refused, and the number of rows does not leave.
  bool flags = false;
};

inline constexpr std::string_view kExtremesPermission = "extremes";
inline constexpr std::string_view kQuantilesPermission = "quantiles";
inline constexpr std::string_view kEventTimesPermission = "event_times";
inline constexpr std::string_view kModelsPermission = "models";
inline constexpr std::string_view kMinRowsRule = "min_rows";
inline constexpr std::string_view kMinCellRule = "min_cell";
inline constexpr std::string_view kWidthRule = "width";
inline constexpr std::string_view kCellsRule = "cells";
inline constexpr std::string_view kSecureAggregationRule = "secure_aggregation";

// Which input elements an output element comes from. Used to name a column.
enum class ElementFlow : uint8_t {
  kMixes,
  kElementwise,  // Those at the same position, after broadcasting.
  kMoves,        // It is a copy of one; the kernel takes any element type.
};

struct AttributeSpec {
  std::string_view name;
  AttributeType type;
  bool required = false;
};

class Lowering;
struct Operand;
using Operands = std::vector<Operand>;
using TensorTypes = absl::InlinedVector<TensorType, 1>;

struct OpDef {
  std::string_view name;
  std::vector<std::string_view> inputs = {"x"};
  std::vector<AttributeSpec> attributes;
  std::vector<std::string_view> outputs = {"result"};
  // The one input and the one output each stand for one or more.
  bool variadic_inputs = false;
  bool variadic_outputs = false;
  // The first input is a table. All other inputs are arrays.
  bool takes_table = false;
  // Weak scalars stay weak; otherwise they count as int64 or float64.
  bool takes_weak = false;

  // Rewrites a call, as a user may write it, into primitives. If null, the call
  // is the primitive itself.
  std::function<absl::StatusOr<Operands>(Lowering&, const Operands& inputs,
                                         const Attributes&)>
      lower;

  // The rest describes a primitive, which has a kernel in server/engine.

  // Its node is made by Graph::AddRead, and has no kernel.
  bool reads_dataset = false;
  // Likewise by Graph::AddPartition.
  bool reads_partition = false;
  // Its attribute `model` is the id of one of the graph's models. On a site's
  // rows it needs kModelsPermission.
  bool runs_model = false;
  // Null for an op that is not a primitive. A stage can come from anywhere, so
  // this must reject every call that the kernel cannot run. It sees symbolic
  // lengths when planning and concrete ones when running.
  std::function<absl::StatusOr<TensorTypes>(const OpCall&)> infer;
  // Called only after `infer` has passed. If null, every axis is kWhole.
  std::function<AxisRule(const OpCall&, int input, int axis)> axis_rule;
  // Needed if the rule can be kReduce; without it no site releases the result.
  std::function<Disclosure(const OpCall&)> disclosure;
  ElementFlow element_flow = ElementFlow::kMixes;
  // It gives NaN on purpose, for a missing element. check_numerics passes that.
  bool gives_missing = false;
};

// Checks the number of inputs, and the attributes' names and types.
absl::Status CheckSignature(const OpDef& op, size_t input_count,
                            const Attributes& attributes);

}  // namespace insitu

#endif  // COMMON_OPS_OP_DEF_H_
