#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/functional/function_ref.h"
#include "common/base/errors.h"
#include "common/program/tf_types.h"
#include "common/program/type_proto.h"
#include "common/program/value_codec.h"

namespace insitu {
namespace {

absl::StatusOr<Shape> CheckedShape(Dims dims) {
  RETURN_IF_ERROR(CheckShapeLimits(dims));
  if (std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) {
    return PlanError("a tensor has a negative length");
  }
  return Shape(dims.begin(), dims.end());
}

absl::StatusOr<DType> DTypeOfTensor(const v1::Tensor& proto) {
  if (proto.tf_data_type() == v1::DT_INVALID) {
    if (proto.data_type() != 0) return DTypeFromNumber(proto.data_type());
    return PlanError("a tensor has no element type (UNDEFINED, DT_INVALID)");
  }
  ASSIGN_OR_RETURN(const DType dtype, DTypeFromTf(proto.tf_data_type()));
  if (proto.data_type() != 0 && proto.data_type() != static_cast<int>(dtype)) {
    return PlanError("a tensor's data_type ", proto.data_type(),
                     " contradicts its ",
                     v1::DataType_Name(proto.tf_data_type()));
  }
  return dtype;
}

// Room for the tensor's wire bytes: the tensor itself, unless it holds strings.
absl::StatusOr<Tensor> AllocateFor(const v1::Tensor& proto,
                                   FetchBytes make = Tensor::Allocate) {
  ASSIGN_OR_RETURN(const DType dtype, DTypeOfTensor(proto));
  ASSIGN_OR_RETURN(Shape shape, CheckedShape(proto.dims()));
  if (proto.chunked_bytes() > 0 && !proto.raw_data().empty()) {
    return PlanError("a tensor has both inline and chunked bytes");
  }
  const uint64_t bytes = proto.chunked_bytes() + proto.raw_data().size();
  const auto count = static_cast<uint64_t>(ElementCount(shape));
  const bool is_text = dtype == DType::kString;
  if (is_text ? bytes / sizeof(uint32_t) < count
              : bytes != count * SizeOf(dtype)) {
    return PlanError(bytes, " bytes do not make a ", dtype, " tensor of shape ",
                     ShapeText(shape));
  }
  if (!is_text) return make(dtype, std::move(shape));
  ASSIGN_OR_RETURN(shape, CheckedShape({static_cast<int64_t>(bytes)}));
  return make(DType::kUint8, std::move(shape));
}

// Turns filled wire bytes into the tensor.
absl::StatusOr<Tensor> FromWire(const v1::Tensor& proto, Tensor wire) {
  if (wire.dtype() == DType::kBool) {
    // A C++ bool with any other bits is undefined. Fetched memory that has none
    // may be read-only.
    for (uint8_t& byte :
         absl::MakeSpan(wire.mutable_data<uint8_t>(), wire.size())) {
      if (byte > 1) byte = 1;
    }
  }
  ASSIGN_OR_RETURN(const DType dtype, DTypeOfTensor(proto));
  if (dtype != DType::kString) return wire;
  ASSIGN_OR_RETURN(Tensor strings,
                   Tensor::Allocate(DType::kString, Shape(proto.dims().begin(),
                                                          proto.dims().end())));
  absl::Status mismatch =
      PlanError("a string tensor's lengths do not match its bytes");
  std::string_view rest(wire.data<char>(), wire.size());
  for (std::string& text :
       absl::MakeSpan(strings.mutable_data<std::string>(), strings.size())) {
    uint32_t length = 0;
    if (rest.size() < sizeof(length)) return mismatch;
    std::memcpy(&length, rest.data(), sizeof(length));
    rest.remove_prefix(sizeof(length));
    if (rest.size() < length) return mismatch;
    text = rest.substr(0, length);
    rest.remove_prefix(length);
  }
  if (!rest.empty()) return mismatch;
  return strings;
}

// Builds values, visiting their tensors in wire order. It checks structure
// only, so it can also run with tensors that are not there yet.
class Assembler {
 public:
  using TensorSource =
      absl::FunctionRef<absl::StatusOr<Tensor>(const v1::Tensor&)>;

  explicit Assembler(TensorSource tensor) : tensor_(tensor) {}

  absl::StatusOr<std::vector<Value>> All(const ValueProtos& protos, int depth) {
    std::vector<Value> values;
    for (const v1::Value& proto : protos) {
      ASSIGN_OR_RETURN(values.emplace_back(), One(proto, depth));
    }
    return values;
  }

  absl::StatusOr<Value> One(const v1::Value& proto, int depth) {
    if (depth > kMaxValueDepth) {
      return PlanError("a value is nested more than ", kMaxValueDepth, " deep");
    }
    switch (proto.kind_case()) {
      case v1::Value::kTensor:
        return tensor_(proto.tensor());
      case v1::Value::kSparseTensor:
        return Build(proto.sparse_tensor());
      case v1::Value::kSequence:
        return Build(proto.sequence(), depth + 1);
      case v1::Value::kMap:
        return Build(proto.map(), depth + 1);
      case v1::Value::kOptional:
        return Build(proto.optional(), depth + 1);
      case v1::Value::kTable:
        return Build(proto.table());
      case v1::Value::KIND_NOT_SET:
        break;
    }
    return PlanError("a value has no kind");
  }

 private:
  static ElementType Declared(const onnx::TypeProto& type) {
    if (type.value_case() == onnx::TypeProto::VALUE_NOT_SET) return nullptr;
    return std::make_shared<const onnx::TypeProto>(type);
  }

  absl::StatusOr<Value> Build(const v1::SparseTensor& proto) {
    SparseTensor sparse;
    ASSIGN_OR_RETURN(sparse.shape, CheckedShape(proto.dims()));
    ASSIGN_OR_RETURN(sparse.values, tensor_(proto.values()));
    ASSIGN_OR_RETURN(sparse.indices, tensor_(proto.indices()));
    return sparse;
  }

  absl::StatusOr<Value> Build(const v1::Sequence& proto, int depth) {
    Sequence sequence = {Declared(proto.element_type())};
    ASSIGN_OR_RETURN(sequence.elements, All(proto.elements(), depth));
    return sequence;
  }

  absl::StatusOr<Value> Build(const v1::Map& proto, int depth) {
    Map map = {.value_type = Declared(proto.value_type())};
    ASSIGN_OR_RETURN(map.keys, tensor_(proto.keys()));
    ASSIGN_OR_RETURN(map.values, All(proto.values(), depth));
    return map;
  }

  absl::StatusOr<Value> Build(const v1::Optional& proto, int depth) {
    Optional optional = {Declared(proto.element_type())};
    if (proto.has_value()) {
      ASSIGN_OR_RETURN(Value value, One(proto.value(), depth));
      optional.value = std::make_shared<const Value>(std::move(value));
    }
    return optional;
  }

  absl::StatusOr<Value> Build(const v1::Table& proto) {
    Table table;
    for (const v1::Column& given : proto.columns()) {
      Column& column = table.columns.emplace_back(FromProto(given.schema()));
      ASSIGN_OR_RETURN(column.values, tensor_(given.values()));
      ASSIGN_OR_RETURN(column.missing, tensor_(given.missing()));
    }
    return table;
  }

  TensorSource tensor_;
};

absl::StatusOr<Tensor> DecodeInlineTensor(const v1::Tensor& proto) {
  if (proto.chunked_bytes() > 0) {
    return PlanError("a tensor announces chunks where it must be inline");
  }
  ASSIGN_OR_RETURN(Tensor wire, AllocateFor(proto));
  std::ranges::copy(proto.raw_data(), wire.mutable_data<char>());
  return FromWire(proto, std::move(wire));
}

}  // namespace

ColumnSchema FromProto(const v1::ColumnSchema& column) {
  return {.name = column.name(),
          .kind = v1::ColumnKind_IsValid(column.kind())
                      ? static_cast<ColumnKind>(column.kind())
                      : ColumnKind::kUnsupported,
          .arrow_type = column.arrow_type()};
}

absl::StatusOr<Value> DecodeInline(const v1::Value& value) {
  ASSIGN_OR_RETURN(Value decoded, Assembler(DecodeInlineTensor).One(value, 0));
  RETURN_IF_ERROR(CheckValue(decoded));
  return decoded;
}

absl::StatusOr<std::vector<Value>> DecodeWith(const ValueProtos& values,
                                              FetchBytes fetch) {
  auto take = [&](const v1::Tensor& proto) -> absl::StatusOr<Tensor> {
    if (proto.chunked_bytes() == 0) return DecodeInlineTensor(proto);
    ASSIGN_OR_RETURN(Tensor wire, AllocateFor(proto, fetch));
    return FromWire(proto, std::move(wire));
  };
  ASSIGN_OR_RETURN(std::vector<Value> decoded, Assembler(take).All(values, 0));
  for (const Value& value : decoded) RETURN_IF_ERROR(CheckValue(value));
  return decoded;
}

absl::StatusOr<ValueReader> ValueReader::Start(ValueProtos values) {
  ValueReader reader;
  auto reserve = [&](const v1::Tensor& proto) -> absl::StatusOr<Tensor> {
    if (proto.chunked_bytes() > 0) {
      ASSIGN_OR_RETURN(reader.chunked_.emplace_back(), AllocateFor(proto));
    }
    return Tensor();
  };
  RETURN_IF_ERROR(Assembler(reserve).All(values, 0).status());
  reader.values_ = std::move(values);
  return reader;
}

absl::Status ValueReader::AddChunk(std::string_view chunk) {
  if (!needs_chunks() ||
      std::ssize(chunk) > chunked_[next_].ByteSize() - offset_) {
    return PlanError("a chunk has more bytes than its tensor announced");
  }
  std::ranges::copy(chunk, chunked_[next_].mutable_data<char>() + offset_);
  offset_ += std::ssize(chunk);
  if (offset_ == chunked_[next_].ByteSize()) {
    ++next_;
    offset_ = 0;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Value>> ValueReader::Finish() && {
  if (needs_chunks()) return PlanError("the stream ended within a tensor");
  auto filled = chunked_.begin();
  return DecodeWith(values_,
                    [&](DType, const Shape&) { return std::move(*filled++); });
}

}  // namespace insitu
