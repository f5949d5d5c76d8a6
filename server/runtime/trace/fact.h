// What is known about one value of an ONNX graph, whatever the number of rows.
#ifndef SERVER_RUNTIME_TRACE_FACT_H_
#define SERVER_RUNTIME_TRACE_FACT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "common/types/dtype.h"
#include "common/types/shape.h"
#include "onnx/onnx_pb.h"
#include "server/runtime/trace/trace.h"

namespace insitu::tracing {

inline constexpr int64_t kMinTracedRows = 2;
// Larger tensors are data, not shapes, and their elements are not followed.
inline constexpr int64_t kMaxFoldedElements = 256;

// One element of a small tensor.
struct Element {
  // An integer or a bool; if `per_row`, a positive multiple of the row count.
  int64_t factor = 0;
  bool per_row = false;
  // Instead, for float32.
  float real = 0;

  bool operator==(const Element&) const = default;
};
using Elements = std::vector<Element>;

// An axis that would split into (outer, rows, inner). What lies at position i
// of the middle one is a function of row i of the model's inputs, and the
// function is the same for every i and every number of rows.
struct RowAxis {
  int axis = 0;
  int64_t outer = 1;
  int64_t inner = 1;

  RowAxis MovedTo(int64_t to) const {
    return {static_cast<int>(to), outer, inner};
  }
  bool operator==(const RowAxis&) const = default;
};

// A value has rows, or is an extent (it holds the row count), or else depends
// neither on the rows nor on their number.
struct Fact {
  // Empty if it is no tensor, or if the type is unknown.
  std::optional<DType> dtype;
  // Lengths may be kUnknownDim, unless it has rows or elements. A row axis has
  // the length that one row takes, outer * inner.
  std::optional<Shape> shape;
  std::optional<RowAxis> rows;
  // In row-major order. Only for int32, int64, bool and float32.
  std::optional<Elements> elements;
  // Where the model spells it out. Not owned.
  const onnx::TensorProto* literal = nullptr;
  // The type of a sequence, a map or an optional.
  std::shared_ptr<const onnx::TypeProto> container;

  bool IsExtent() const;
  bool DependsOnRows() const { return rows || IsExtent(); }
  // It is a tensor whose element type and lengths are all known.
  bool IsSized() const;
  int rank() const { return static_cast<int>(shape->size()); }
  // Needs IsSized().
  Element Length(int64_t axis) const;
  // The elements, if they are integers and none is the row count.
  std::optional<std::vector<int64_t>> Integers() const;
};
using Facts = std::vector<Fact>;

Fact FactOfType(const onnx::TypeProto& type);
// `tensor` must outlive the result.
Fact FactOfTensor(const onnx::TensorProto& tensor);

// What a fact comes to for a given number of rows.
onnx::TypeProto TypeAt(const Fact& fact, int64_t row_count);
onnx::TensorProto ElementsAt(const Fact& fact, int64_t row_count);

}  // namespace insitu::tracing

#endif  // SERVER_RUNTIME_TRACE_FACT_H_
