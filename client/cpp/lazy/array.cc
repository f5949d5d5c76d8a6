#include "insitu/array.h"

#include <algorithm>
#include <limits>

#include "client/cpp/lazy/access.h"
#include "client/cpp/lazy/conversions.h"
#include "client/cpp/lazy/recording.h"
#include "common/base/errors.h"
#include "common/ops/catalogue.h"

namespace insitu::sdk {
namespace {

using internal::Access;

Array OwnOp(const char* name, const std::vector<Operand>& inputs,
            const Attributes& attributes, Line line) {
  return Call({name, std::string(kDomain)}, inputs, attributes, line);
}

// The last operand's line is the caller's also in `x += y`.
Array Function(const char* name, const std::vector<Operand>& inputs) {
  return OwnOp(name, inputs, {}, Access::LineOf(inputs.back()));
}

Array Reduction(const char* name, const Array& x, Along along, Line line,
                Attributes attributes = {}) {
  if (along.axis) attributes.emplace_back("axis", Ints{*along.axis});
  if (along.keepdims) attributes.emplace_back("keepdims", true);
  return OwnOp(name, {x}, attributes, line);
}

std::vector<Array> OutputsOf(const std::shared_ptr<internal::Node>& node,
                             int count) {
  node->output_count = count;
  std::vector<Array> outputs;
  outputs.reserve(count);
  for (int i = 0; i < count; ++i) {
    outputs.push_back(Access::Make<Array>({node, i}));
  }
  return outputs;
}

std::shared_ptr<internal::Node> Mistake(absl::Status error, Line line) {
  auto node = std::make_shared<internal::Node>();
  node->error = std::move(error);
  node->line = line;
  return node;
}

// Otherwise it would pass for an input that is left out.
internal::Output NotMovedFrom(const internal::Output& output, Line line) {
  if (output.node != nullptr) return output;
  return {Mistake(PlanError("an operand was moved from"), line)};
}

// A weak uint64 is for the numbers that int64 cannot hold.
absl::StatusOr<Tensor> SignedIfItFits(const Tensor& number) {
  if (number.dtype() != DType::kUint64 ||
      *number.Item<uint64_t>() >
          uint64_t{std::numeric_limits<int64_t>::max()}) {
    return number;
  }
  return Tensor::FromBytes(DType::kInt64, number.bytes(), {});
}

}  // namespace

Operand::Operand(const Array& array, Line line)
    : output_(NotMovedFrom(Access::OutputOf(array), line)), line_(line) {}
Operand::Operand(const Table& table, Line line)
    : output_(NotMovedFrom(Access::OutputOf(table), line)), line_(line) {}
Operand::Operand(const Tensor& tensor, Line line)
    : Operand(tensor, line, /*weak=*/false) {}
Operand::Operand(const absl::StatusOr<Tensor>& tensor, Line line)
    : Operand(tensor, line, /*weak=*/false) {}
Operand::Operand(const std::string& text, Line line)
    : Operand(Tensor::Of(Strings{text}, {}), line) {}
Operand::Operand(const char* text, Line line)
    : Operand(std::string(text), line) {}

Operand::Operand(const absl::StatusOr<Tensor>& tensor, Line line, bool weak)
    : line_(line) {
  const absl::StatusOr<Tensor> value =
      weak && tensor.ok() ? SignedIfItFits(*tensor) : tensor;
  const auto node = Mistake(value.status(), line);
  if (value.ok()) node->constant = *value;
  node->weak = weak;
  output_ = {node};
}

Array::Array(const Operand& value)
    : output_(NotMovedFrom(Access::OutputOf(value), Access::LineOf(value))) {}

Array Call(const Op& op, const std::vector<Operand>& inputs,
           const Attributes& attributes, Line line) {
  return Access::Make<Array>({internal::Record(op, inputs, attributes, line)});
}

std::vector<Array> CallWithOutputs(int output_count, const Op& op,
                                   const std::vector<Operand>& inputs,
                                   const Attributes& attributes, Line line) {
  return OutputsOf(internal::Record(op, inputs, attributes, line),
                   std::max(output_count, 0));
}

std::vector<Array> Model::operator()(const std::vector<Operand>& inputs,
                                     ModelOptions options, Line line) const {
  const auto node = internal::Record(
      {"model", std::string(kDomain)}, inputs,
      {{"model", metadata_.sha256}, {"row_by_row", options.row_by_row}}, line);
  node->model = file_;
  return OutputsOf(node, static_cast<int>(metadata_.outputs.size()));
}

Array Array::Sum(Along along, Line line) const {
  return Reduction("sum", *this, along, line);
}
Array Array::Mean(Along along, Line line) const {
  return Reduction("mean", *this, along, line);
}
Array Array::Min(Along along, Line line) const {
  return Reduction("min", *this, along, line);
}
Array Array::Max(Along along, Line line) const {
  return Reduction("max", *this, along, line);
}
Array Array::Any(Along along, Line line) const {
  return Reduction("any", *this, along, line);
}
Array Array::All(Along along, Line line) const {
  return Reduction("all", *this, along, line);
}
Array Array::Var(Along along, double ddof, Line line) const {
  return Reduction("var", *this, along, line, {{"ddof", ddof}});
}
Array Array::Std(Along along, double ddof, Line line) const {
  return Reduction("std", *this, along, line, {{"ddof", ddof}});
}

Array Array::AsType(DType dtype, Line line) const {
  return OwnOp("astype", {*this}, {{"dtype", dtype}}, line);
}
Array Array::Breakpoint(const std::string& when, Line line) const {
  return OwnOp("breakpoint", {*this}, {{"when", when}}, line);
}
Array Array::Transpose(Line line) const {
  return OwnOp("transpose", {*this}, {}, line);
}
Array Array::Reshape(const Ints& shape, Line line) const {
  return OwnOp("reshape", {*this}, {{"shape", shape}}, line);
}
Array Array::ExpandDims(int64_t axis, Line line) const {
  return OwnOp("expand_dims", {*this}, {{"axis", Ints{axis}}}, line);
}
Array Array::Take(const Operand& indices, int64_t axis, Line line) const {
  return OwnOp("take", {*this, indices}, {{"axis", axis}}, line);
}

Array operator+(const Operand& x, const Operand& y) {
  return Function("add", {x, y});
}
Array operator-(const Operand& x, const Operand& y) {
  return Function("subtract", {x, y});
}
Array operator*(const Operand& x, const Operand& y) {
  return Function("multiply", {x, y});
}
Array operator/(const Operand& x, const Operand& y) {
  return Function("divide", {x, y});
}
Array operator==(const Operand& x, const Operand& y) {
  return Function("equal", {x, y});
}
Array operator!=(const Operand& x, const Operand& y) {
  return Function("not_equal", {x, y});
}
Array operator<(const Operand& x, const Operand& y) {
  return Function("less", {x, y});
}
Array operator<=(const Operand& x, const Operand& y) {
  return Function("less_equal", {x, y});
}
Array operator>(const Operand& x, const Operand& y) {
  return Function("greater", {x, y});
}
Array operator>=(const Operand& x, const Operand& y) {
  return Function("greater_equal", {x, y});
}
Array operator&(const Operand& x, const Operand& y) {
  return Function("bitwise_and", {x, y});
}
Array operator|(const Operand& x, const Operand& y) {
  return Function("bitwise_or", {x, y});
}
Array operator^(const Operand& x, const Operand& y) {
  return Function("bitwise_xor", {x, y});
}
Array operator-(const Operand& x) { return Function("negative", {x}); }
Array operator~(const Operand& x) { return Function("invert", {x}); }

Array Parameter(const std::string& name, const Operand& value) {
  const Line line = Access::LineOf(value);
  const auto& given = Access::OutputOf(value).node;
  absl::Status error = internal::CheckUtf8(name);
  if (given != nullptr) error.Update(given->error);
  if (name.empty()) error.Update(PlanError("a parameter needs a name"));
  if (given == nullptr || !given->constant) {
    error.Update(
        PlanError("parameter `", name,
                  "` needs a constant, not a lazy value; compute it first"));
  }
  if (!error.ok()) return Access::Make<Array>({Mistake(error, line)});
  auto node = std::make_shared<internal::Node>(*given);
  node->parameter = name;
  return Access::Make<Array>({std::move(node)});
}

Array Abs(const Operand& x) { return Function("absolute", {x}); }
Array Sqrt(const Operand& x) { return Function("sqrt", {x}); }
Array Exp(const Operand& x) { return Function("exp", {x}); }
Array Log(const Operand& x) { return Function("log", {x}); }
Array Log1p(const Operand& x) { return Function("log1p", {x}); }
Array Tanh(const Operand& x) { return Function("tanh", {x}); }
Array IsNan(const Operand& x) { return Function("isnan", {x}); }
Array Power(const Operand& x, const Operand& y) {
  return Function("power", {x, y});
}
Array Minimum(const Operand& x, const Operand& y) {
  return Function("minimum", {x, y});
}
Array Maximum(const Operand& x, const Operand& y) {
  return Function("maximum", {x, y});
}
Array Where(const Operand& condition, const Operand& x, const Operand& y) {
  return Function("where", {condition, x, y});
}
Array MatMul(const Operand& a, const Operand& b) {
  return Function("matmul", {a, b});
}
Array Solve(const Operand& a, const Operand& b) {
  return Function("linalg.solve", {a, b});
}
Array Inverse(const Operand& a) { return Function("linalg.inv", {a}); }
Array ColumnStack(const std::vector<Operand>& columns, Line line) {
  return OwnOp("column_stack", columns, {}, line);
}

}  // namespace insitu::sdk
