#include "client/cpp/lazy/conversions.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "client/cpp/lazy/access.h"
#include "common/base/errors.h"
#include "common/program/instruction.h"
#include "common/program/value_codec.h"
#include "utf8_validity.h"

namespace insitu::sdk::internal {
namespace {

using Arg = org::nd4j::ir::ArgDescriptor;

class AttributeWriter {
 public:
  explicit AttributeWriter(v1::Instruction& out)
      : out_(out), args_(*out.mutable_op()) {}

  absl::Status Write(std::string_view name, const Attribute& value) {
    name_ = name;
    is_list_ = false;
    status_ = CheckUtf8(name);
    std::visit([this](const auto& held) { Add(held); }, value);
    return status_;
  }

 private:
  Arg& NewArg(Arg::ArgType type) { return args_.Add(name_, type, is_list_); }
  onnx::AttributeProto& NewProto(onnx::AttributeProto::AttributeType type) {
    onnx::AttributeProto& proto = *out_.add_attributes();
    proto.set_name(name_);
    proto.set_type(type);
    return proto;
  }

  void Add(bool value) { NewArg(Arg::BOOL).set_boolvalue(value); }
  void Add(int64_t value) { NewArg(Arg::INT64).set_int64value(value); }
  void Add(double value) { NewArg(Arg::DOUBLE).set_doublevalue(value); }
  void Add(const std::string& value) {
    status_.Update(CheckUtf8(value));
    NewArg(Arg::STRING).set_stringvalue(value);
  }
  void Add(DType value) {
    NewArg(Arg::DATA_TYPE)
        .set_datatypevalue(static_cast<org::nd4j::ir::DataType>(value));
  }
  template <typename T>
  void Add(const std::vector<T>& list) {
    is_list_ = true;
    for (const T& element : list) Add(element);
    // No ArgDescriptor can say "empty".
    if (!list.empty()) return;
    NewProto(std::is_same_v<T, int64_t>  ? onnx::AttributeProto::INTS
             : std::is_same_v<T, double> ? onnx::AttributeProto::FLOATS
                                         : onnx::AttributeProto::STRINGS);
  }
  void Add(const Tensor& value) {
    const insitu::Tensor& tensor = Access::DataOf(value)->tensor();
    onnx::TensorProto& proto =
        *NewProto(onnx::AttributeProto::TENSOR).mutable_t();
    proto.set_data_type(static_cast<int>(tensor.dtype()));
    proto.mutable_dims()->Assign(value.shape().begin(), value.shape().end());
    if (value.dtype() == DType::kString) {
      const auto texts = tensor.elements<std::string>();
      proto.mutable_string_data()->Assign(texts.begin(), texts.end());
    } else if (BitsOf(tensor.dtype()) >= 8) {
      proto.set_raw_data(value.bytes());
    } else {
      status_.Update(PlanError("`", name_, "` cannot hold ", tensor.dtype()));
    }
  }

  v1::Instruction& out_;
  ArgList args_;
  std::string_view name_;
  bool is_list_ = false;
  absl::Status status_;
};

absl::Status TooDeepError() {
  return PlanError("a value is nested more than ", kMaxValueDepth, " deep");
}

template <typename Proto>
void WriteTensorType(const Type& type, Proto& out) {
  out.set_elem_type(static_cast<int>(type.dtype));
  if (!type.shape) return;
  onnx::TensorShapeProto& shape = *out.mutable_shape();
  for (const Type::Dim& dim : *type.shape) {
    onnx::TensorShapeProto::Dimension& written = *shape.add_dim();
    if (!dim.name.empty()) written.set_dim_param(dim.name);
    if (dim.length) written.set_dim_value(*dim.length);
  }
}

// Null if the type is not given.
absl::StatusOr<ElementType> ToElementType(const Type& outermost) {
  if (outermost.kind == Type::Kind::kUnknown) return nullptr;
  auto written = std::make_shared<onnx::TypeProto>();
  onnx::TypeProto* out = written.get();
  const Type* type = &outermost;
  for (int depth = 0; depth <= kMaxValueDepth; ++depth) {
    switch (type == nullptr ? Type::Kind::kUnknown : type->kind) {
      case Type::Kind::kUnknown:
        return PlanError("a container's type does not say what it holds");
      case Type::Kind::kTensor:
        WriteTensorType(*type, *out->mutable_tensor_type());
        return written;
      case Type::Kind::kSparseTensor:
        WriteTensorType(*type, *out->mutable_sparse_tensor_type());
        return written;
      case Type::Kind::kSequence:
        out = out->mutable_sequence_type()->mutable_elem_type();
        break;
      case Type::Kind::kMap:
        out->mutable_map_type()->set_key_type(static_cast<int>(type->dtype));
        out = out->mutable_map_type()->mutable_value_type();
        break;
      case Type::Kind::kOptional:
        out = out->mutable_optional_type()->mutable_elem_type();
        break;
    }
    type = type->element.get();
  }
  return TooDeepError();
}

absl::StatusOr<insitu::Value> ToInternalAt(const Value& value, int depth) {
  if (depth > kMaxValueDepth) return TooDeepError();
  auto unwrap = [](const Tensor& tensor) {
    return Access::DataOf(tensor)->tensor();
  };
  auto unwrap_all = [&](const std::vector<Value>& values,
                        std::vector<insitu::Value>& out) -> absl::Status {
    for (const Value& element : values) {
      ASSIGN_OR_RETURN(out.emplace_back(), ToInternalAt(element, depth + 1));
    }
    return absl::OkStatus();
  };
  if (const auto* tensor = value.As<Tensor>()) return unwrap(*tensor);
  if (const auto* sparse = value.As<SparseTensor>()) {
    return insitu::SparseTensor{{sparse->shape.begin(), sparse->shape.end()},
                                unwrap(sparse->values),
                                unwrap(sparse->indices)};
  }
  if (const auto* sequence = value.As<Sequence>()) {
    insitu::Sequence out;
    ASSIGN_OR_RETURN(out.element_type, ToElementType(sequence->element_type));
    RETURN_IF_ERROR(unwrap_all(sequence->elements, out.elements));
    return out;
  }
  if (const auto* map = value.As<Map>()) {
    insitu::Map out = {.keys = unwrap(map->keys)};
    ASSIGN_OR_RETURN(out.value_type, ToElementType(map->element_type));
    RETURN_IF_ERROR(unwrap_all(map->values, out.values));
    return out;
  }
  const Optional& optional = *value.As<Optional>();
  insitu::Optional out;
  ASSIGN_OR_RETURN(out.element_type, ToElementType(optional.element_type));
  if (optional.value == nullptr) return out;
  ASSIGN_OR_RETURN(insitu::Value held,
                   ToInternalAt(*optional.value, depth + 1));
  out.value = std::make_shared<const insitu::Value>(std::move(held));
  return out;
}

Type DeclaredType(const ElementType& type) {
  return type == nullptr ? Type() : ToPublic(*type);
}

absl::StatusOr<Value> ToPublicValue(const insitu::Value& value) {
  if (const auto* tensor = value.As<insitu::Tensor>()) return ToPublic(*tensor);
  if (const auto* sparse = value.As<insitu::SparseTensor>()) {
    SparseTensor out = {.shape = {sparse->shape.begin(), sparse->shape.end()}};
    ASSIGN_OR_RETURN(out.values, ToPublic(sparse->values));
    ASSIGN_OR_RETURN(out.indices, ToPublic(sparse->indices));
    return out;
  }
  if (const auto* sequence = value.As<insitu::Sequence>()) {
    Sequence out = {.element_type = DeclaredType(sequence->element_type)};
    ASSIGN_OR_RETURN(out.elements, ToPublic(sequence->elements));
    return out;
  }
  if (const auto* map = value.As<insitu::Map>()) {
    Map out = {.element_type = DeclaredType(map->value_type)};
    ASSIGN_OR_RETURN(out.keys, ToPublic(map->keys));
    ASSIGN_OR_RETURN(out.values, ToPublic(map->values));
    return out;
  }
  const auto* optional = value.As<insitu::Optional>();
  if (optional == nullptr) return PlanError("the result is a table");
  Optional out = {.element_type = DeclaredType(optional->element_type)};
  if (optional->value == nullptr) return out;
  ASSIGN_OR_RETURN(Value held, ToPublicValue(*optional->value));
  out.value = std::make_shared<const Value>(std::move(held));
  return out;
}

template <typename Proto>
Type ReadTensorType(Type::Kind kind, const Proto& proto) {
  if (!DTypeFromNumber(proto.elem_type()).ok()) return {};
  Type type = {kind, static_cast<DType>(proto.elem_type())};
  if (!proto.has_shape()) return type;
  type.shape.emplace();
  for (const onnx::TensorShapeProto::Dimension& dim : proto.shape().dim()) {
    Type::Dim& read = type.shape->emplace_back();
    read.name = dim.dim_param();
    if (dim.has_dim_value()) read.length = dim.dim_value();
  }
  return type;
}

Type ContainerType(Type::Kind kind, const onnx::TypeProto& element) {
  return {.kind = kind,
          .element = std::make_shared<const Type>(ToPublic(element))};
}

std::vector<ModelMetadata::Parameter> ReadParameters(
    const google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& declared) {
  std::vector<ModelMetadata::Parameter> parameters;
  parameters.reserve(declared.size());
  for (const onnx::ValueInfoProto& info : declared) {
    parameters.push_back({info.name(), ToPublic(info.type())});
  }
  return parameters;
}

}  // namespace

absl::Status CheckUtf8(std::string_view name) {
  if (utf8_range::IsStructurallyValid(name)) return absl::OkStatus();
  return PlanError("`", absl::CHexEscape(name), "` is not UTF-8");
}

absl::StatusOr<v1::Instruction> ToInstruction(const Op& op,
                                              const Attributes& attributes) {
  RETURN_IF_ERROR(CheckUtf8(op.name));
  RETURN_IF_ERROR(CheckUtf8(op.domain));
  v1::Instruction instruction;
  instruction.mutable_op()->set_name(op.name);
  instruction.set_domain(op.domain);
  instruction.set_opset(op.opset);
  AttributeWriter writer(instruction);
  for (const auto& [name, value] : attributes) {
    RETURN_IF_ERROR(writer.Write(name, value));
  }
  return instruction;
}

void OmitInputsBefore(size_t position, size_t given,
                      v1::Instruction& instruction) {
  for (size_t next = given + instruction.omitted_inputs_size(); next < position;
       ++next) {
    instruction.add_omitted_inputs(next);
  }
}

absl::StatusOr<insitu::Value> ToInternal(const Value& value) {
  return ToInternalAt(value, 0);
}

absl::StatusOr<Tensor> ToPublic(const insitu::Tensor& tensor) {
  ASSIGN_OR_RETURN(const insitu::Tensor contiguous, tensor.Contiguous());
  return Access::MakeTensor(contiguous);
}

absl::StatusOr<std::vector<Value>> ToPublic(
    absl::Span<const insitu::Value> values) {
  std::vector<Value> converted;
  for (const insitu::Value& value : values) {
    ASSIGN_OR_RETURN(converted.emplace_back(), ToPublicValue(value));
  }
  return converted;
}

Type ToPublic(const onnx::TypeProto& type) {
  using enum Type::Kind;
  switch (type.value_case()) {
    case onnx::TypeProto::kTensorType:
      return ReadTensorType(kTensor, type.tensor_type());
    case onnx::TypeProto::kSparseTensorType:
      return ReadTensorType(kSparseTensor, type.sparse_tensor_type());
    case onnx::TypeProto::kSequenceType:
      return ContainerType(kSequence, type.sequence_type().elem_type());
    case onnx::TypeProto::kOptionalType:
      return ContainerType(kOptional, type.optional_type().elem_type());
    case onnx::TypeProto::kMapType: {
      Type map = ContainerType(kMap, type.map_type().value_type());
      map.dtype = static_cast<DType>(type.map_type().key_type());
      return map;
    }
    default:
      return {};
  }
}

ModelMetadata ToPublic(const v1::ModelMetadata& metadata) {
  return {metadata.sha256(), ReadParameters(metadata.inputs()),
          ReadParameters(metadata.inputs_with_defaults()),
          ReadParameters(metadata.outputs())};
}

RunReport ToPublic(const v1::RunReport& report) {
  RunReport read = {
      .rounds = static_cast<int>(report.rounds()),
      .plan_was_cached = report.plan_was_cached(),
      .warnings = {report.warnings().begin(), report.warnings().end()},
      .total_rows = report.total_rows(),
      .secure_aggregation = report.secure_aggregation()};
  for (const v1::SiteReport& site : report.sites()) {
    read.sites.push_back({site.name(), site.rows(), site.bytes_released(),
                          site.model_bytes_sent(),
                          report.secure_aggregation() && site.rows() == 0});
  }
  for (const v1::PoolWorkerReport& worker : report.pool()) {
    read.pool.push_back({worker.name(), worker.partitions()});
  }
  for (const v1::GpuInstruction& ran : report.gpu()) {
    read.gpu.push_back({ran.id(),
                        ran.op(),
                        ran.line(),
                        {ran.workers().begin(), ran.workers().end()}});
  }
  return read;
}

}  // namespace insitu::sdk::internal
