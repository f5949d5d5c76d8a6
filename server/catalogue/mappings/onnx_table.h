// The form of the tables of ONNX ops that lower to our own primitives.
#ifndef SERVER_CATALOGUE_MAPPINGS_ONNX_TABLE_H_
#define SERVER_CATALOGUE_MAPPINGS_ONNX_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "common/base/errors.h"
#include "common/ops/lowering.h"
#include "server/catalogue/onnx/onnx_call.h"

namespace insitu::native {

// What a rule returns for a case that it leaves to ONNX Runtime.
inline absl::Status LeaveToRuntime() { return absl::UnimplementedError(""); }

// A call whose inputs fit its schema.
struct Call {
  Lowering& lowering;
  const OnnxCall& onnx;
  Operands in;

  // The opset in which this form of the op first appeared.
  int version() const;
  // As given, or else the schema's default, or else null.
  const onnx::AttributeProto* Find(std::string_view name) const;
  int64_t Int(std::string_view name) const;
  // A weak scalar.
  Operand Float(std::string_view name) const;
  bool Has(size_t input) const {
    return input < in.size() && !in[input].omitted();
  }
  // Integers that are an attribute in older opsets and an input in newer ones.
  // Null if they are left out, and LeaveToRuntime() if they are not known.
  absl::StatusOr<std::optional<Ints>> List(std::string_view name,
                                           size_t input) const;

  Expr Op(std::string_view op, std::initializer_list<Expr> inputs,
          const Attributes& attributes = {}) const {
    return lowering.Call(op, inputs, attributes);
  }
  TensorType type(size_t input = 0) const { return lowering.type(in[input]); }
};

enum class Role : uint8_t {
  kComputes,  // On real types. The result is cast to the schema's type.
  kInSteps,   // Likewise, and float16 is computed as float32.
  kAnyType,   // Takes all the types that its schema allows.
};

struct Rule {
  std::string_view name;
  // Older forms of the op differ, and are left to ONNX Runtime.
  int since;
  // One of our own ops, which takes the same inputs. Otherwise `lower`.
  std::string_view target;
  Expr (*lower)(const Call&) = nullptr;
  Role role = Role::kComputes;
};
using Rules = std::vector<Rule>;

// The families, one to a file.
Rules ConstantRules();
Rules MathRules();
Rules ReductionRules();
Rules ShapeRules();

// Fails unless `x` broadcasts to `shape`.
absl::Status CheckBroadcastsTo(const Call& c, const Operand& x, Dims shape);

}  // namespace insitu::native

#endif  // SERVER_CATALOGUE_MAPPINGS_ONNX_TABLE_H_
