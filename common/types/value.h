// Everything that an op can take or give: one kind for each kind of
// onnx.TypeProto, and tables.
#ifndef COMMON_TYPES_VALUE_H_
#define COMMON_TYPES_VALUE_H_

#include <memory>
#include <variant>
#include <vector>

#include "common/types/column.h"
#include "common/types/tensor.h"

namespace onnx {
class TypeProto;
}  // namespace onnx

namespace insitu {

struct Value;

// What a container holds. It may be null unless the container is empty.
using ElementType = std::shared_ptr<const onnx::TypeProto>;

struct SparseTensor {
  Shape shape;
  Tensor values;   // [count]
  Tensor indices;  // int64: [count] flat positions, or [count, rank].
};

struct Sequence {
  ElementType element_type;
  std::vector<Value> elements;
};

struct Map {
  Tensor keys;  // [count], integers or strings.
  ElementType value_type;
  std::vector<Value> values;
};

struct Optional {
  ElementType element_type;
  std::shared_ptr<const Value> value;  // Null if empty.
};

struct Column {
  ColumnSchema schema;
  Tensor values;   // [rows], typed as insitu.v1.Column says.
  Tensor missing;  // bool [rows].
};

struct Table {
  std::vector<Column> columns;
};

struct Value
    : std::variant<Tensor, SparseTensor, Sequence, Map, Optional, Table> {
  using variant::variant;

  // Null if the value is of another kind.
  template <typename Kind>
  const Kind* As() const {
    return std::get_if<Kind>(this);
  }
};

// About what the value takes in memory, for budgets.
int64_t MemoryBytes(const Value& value);

}  // namespace insitu

#endif  // COMMON_TYPES_VALUE_H_
