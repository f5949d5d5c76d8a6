#include "common/program/type_proto.h"

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

// Tensor and sparse tensor types have the same fields.
template <typename Proto>
void SetElements(DType dtype, Dims shape, Proto& out) {
  out.set_elem_type(static_cast<int>(dtype));
  onnx::TensorShapeProto& dims = *out.mutable_shape();
  for (int64_t length : shape) {
    onnx::TensorShapeProto::Dimension& dim = *dims.add_dim();
    if (length >= 0) dim.set_dim_value(length);
    if (IsRowDim(length)) {
      dim.set_dim_param(absl::StrCat("rows:", RowSetOf(length)));
    }
  }
}

onnx::TypeProto WithoutShapes(onnx::TypeProto type) {
  for (onnx::TypeProto* part = &type; part != nullptr;) {
    part->clear_denotation();
    if (part->has_tensor_type()) part->mutable_tensor_type()->clear_shape();
    if (part->has_sparse_tensor_type()) {
      part->mutable_sparse_tensor_type()->clear_shape();
    }
    if (part->has_sequence_type()) {
      part = part->mutable_sequence_type()->mutable_elem_type();
    } else if (part->has_map_type()) {
      part = part->mutable_map_type()->mutable_value_type();
    } else if (part->has_optional_type()) {
      part = part->mutable_optional_type()->mutable_elem_type();
    } else {
      part = nullptr;
    }
  }
  return type;
}

absl::Span<const Value> ElementsOf(const Optional& optional) {
  return {optional.value.get(), optional.value ? size_t{1} : size_t{0}};
}

onnx::TypeProto ElementTypeOf(const ElementType& declared,
                              absl::Span<const Value> elements) {
  return declared ? *declared : WithoutShapes(TypeOf(elements[0]));
}

absl::Status CheckElements(const ElementType& declared,
                           absl::Span<const Value> elements) {
  if (declared == nullptr && elements.empty()) {
    return PlanError(
        "an empty sequence, map or optional needs an element type");
  }
  for (const Value& element : elements) RETURN_IF_ERROR(CheckValue(element));
  const std::string expected =
      WithoutShapes(ElementTypeOf(declared, elements)).SerializeAsString();
  for (const Value& element : elements) {
    if (WithoutShapes(TypeOf(element)).SerializeAsString() != expected) {
      return PlanError(
          "a sequence, map or optional holds an element of "
          "another type than its own");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSparse(const SparseTensor& sparse) {
  const int64_t count = sparse.values.size();
  const bool is_flat = sparse.indices.shape() == Shape{count};
  if (sparse.values.rank() != 1 || sparse.indices.dtype() != DType::kInt64 ||
      (!is_flat &&
       sparse.indices.shape() != Shape{count, std::ssize(sparse.shape)})) {
    return PlanError(
        "a sparse tensor needs values [count] and int64 indices "
        "[count] or [count, rank]");
  }
  const Shape bounds =
      is_flat ? Shape{ElementCount(sparse.shape)} : sparse.shape;
  ASSIGN_OR_RETURN(const Tensor indices, sparse.indices.Contiguous());
  size_t position = 0;
  for (int64_t index : indices.elements<int64_t>()) {
    if (index < 0 || index >= bounds[position++ % bounds.size()]) {
      return PlanError("a sparse tensor has an index out of bounds");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckTable(const Table& table) {
  for (const Column& column : table.columns) {
    const Shape rows = {table.columns[0].values.size()};
    if (column.values.shape() != rows || column.missing.shape() != rows ||
        column.missing.dtype() != DType::kBool ||
        column.values.dtype() != DTypeOf(ExactForm(column.schema.kind))) {
      return PlanError("column `", column.schema.name,
                       "` does not match its kind or the table's length");
    }
  }
  return absl::OkStatus();
}

}  // namespace

onnx::TypeProto ToTypeProto(const TensorType& type) {
  onnx::TypeProto proto;
  SetElements(type.dtype, type.shape, *proto.mutable_tensor_type());
  return proto;
}

absl::StatusOr<TensorType> StaticTensorType(const onnx::TypeProto& type) {
  if (!type.has_tensor_type()) return PlanError("a type is not a tensor's");
  TensorType result;
  ASSIGN_OR_RETURN(result.dtype,
                   DTypeFromNumber(type.tensor_type().elem_type()));
  for (const auto& dim : type.tensor_type().shape().dim()) {
    if (!dim.has_dim_value() || dim.dim_value() < 0) {
      return RowAxisError(
          "an array from outside the site needs fixed lengths; "
          "it cannot span the rows");
    }
    result.shape.push_back(dim.dim_value());
  }
  RETURN_IF_ERROR(CheckShapeLimits(result.shape));
  return result;
}

bool Describes(const onnx::TypeProto& claimed, const TensorType& type) {
  const onnx::TypeProto::Tensor& tensor = claimed.tensor_type();
  if (tensor.elem_type() != static_cast<int>(type.dtype) ||
      tensor.shape().dim_size() != type.rank()) {
    return false;
  }
  for (int axis = 0; axis < type.rank(); ++axis) {
    const auto& dim = tensor.shape().dim(axis);
    if (dim.has_dim_value() != (type.shape[axis] >= 0) ||
        (dim.has_dim_value() && dim.dim_value() != type.shape[axis])) {
      return false;
    }
  }
  return true;
}

onnx::TypeProto TableTypeProto() {
  onnx::TypeProto type;
  type.mutable_opaque_type()->set_domain(kDomain);
  type.mutable_opaque_type()->set_name("table");
  return type;
}

onnx::TypeProto TypeOf(const Value& value) {
  onnx::TypeProto type;
  if (const auto* tensor = value.As<Tensor>()) {
    SetElements(tensor->dtype(), tensor->shape(), *type.mutable_tensor_type());
  } else if (const auto* sparse = value.As<SparseTensor>()) {
    SetElements(sparse->values.dtype(), sparse->shape,
                *type.mutable_sparse_tensor_type());
  } else if (const auto* sequence = value.As<Sequence>()) {
    *type.mutable_sequence_type()->mutable_elem_type() =
        ElementTypeOf(sequence->element_type, sequence->elements);
  } else if (const auto* map = value.As<Map>()) {
    type.mutable_map_type()->set_key_type(static_cast<int>(map->keys.dtype()));
    *type.mutable_map_type()->mutable_value_type() =
        ElementTypeOf(map->value_type, map->values);
  } else if (const auto* optional = value.As<Optional>()) {
    *type.mutable_optional_type()->mutable_elem_type() =
        ElementTypeOf(optional->element_type, ElementsOf(*optional));
  } else {
    type = TableTypeProto();
  }
  return type;
}

absl::Status CheckValue(const Value& value) {
  if (const auto* sparse = value.As<SparseTensor>())
    return CheckSparse(*sparse);
  if (const auto* table = value.As<Table>()) return CheckTable(*table);
  if (const auto* sequence = value.As<Sequence>()) {
    return CheckElements(sequence->element_type, sequence->elements);
  }
  if (const auto* optional = value.As<Optional>()) {
    return CheckElements(optional->element_type, ElementsOf(*optional));
  }
  if (const auto* map = value.As<Map>()) {
    const DType key_type = map->keys.dtype();
    if (map->keys.shape() != Shape{std::ssize(map->values)} ||
        (!IsInteger(key_type) && key_type != DType::kString)) {
      return PlanError("a map needs one integer or string key for each value");
    }
    return CheckElements(map->value_type, map->values);
  }
  return absl::OkStatus();
}

}  // namespace insitu
