#include "server/worker/inference/signature.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr auto kDatatypes = std::to_array<Datatype>({
    {"BOOL", DType::kBool, inference::TYPE_BOOL},
    {"UINT8", DType::kUint8, inference::TYPE_UINT8},
    {"UINT16", DType::kUint16, inference::TYPE_UINT16},
    {"UINT32", DType::kUint32, inference::TYPE_UINT32},
    {"UINT64", DType::kUint64, inference::TYPE_UINT64},
    {"INT8", DType::kInt8, inference::TYPE_INT8},
    {"INT16", DType::kInt16, inference::TYPE_INT16},
    {"INT32", DType::kInt32, inference::TYPE_INT32},
    {"INT64", DType::kInt64, inference::TYPE_INT64},
    {"FP16", DType::kFloat16, inference::TYPE_FP16},
    {"BF16", DType::kBfloat16, inference::TYPE_BF16},
    {"FP32", DType::kFloat32, inference::TYPE_FP32},
    {"FP64", DType::kFloat64, inference::TYPE_FP64},
    {"BYTES", DType::kString, inference::TYPE_STRING},
});

std::string_view KindOf(const onnx::TypeProto& type) {
  if (type.has_sequence_type()) return "a sequence";
  if (type.has_map_type()) return "a map";
  if (type.has_optional_type()) return "an optional";
  if (type.has_sparse_tensor_type()) return "a sparse tensor";
  return "not declared as a tensor";
}

absl::StatusOr<ServedTensor> AsTensor(const std::string& name,
                                      const onnx::TypeProto& type) {
  if (!type.has_tensor_type()) {
    return PlanError("it is ", KindOf(type),
                     ", and the Open Inference Protocol has only tensors");
  }
  const onnx::TypeProto::Tensor& tensor = type.tensor_type();
  ServedTensor served = {.name = name};
  ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(tensor.elem_type()));
  ASSIGN_OR_RETURN(served.datatype, DatatypeOf(dtype));
  if (!tensor.has_shape()) served.shape = {kUnknownDim};
  for (const auto& dim : tensor.shape().dim()) {
    served.shape.push_back(dim.has_dim_value()
                               ? std::max(dim.dim_value(), kUnknownDim)
                               : kUnknownDim);
  }
  return served;
}

absl::StatusOr<ServedTensor> AsOutput(const onnx::ValueInfoProto& output) {
  const onnx::TypeProto& element = output.type().sequence_type().elem_type();
  if (!element.has_map_type()) return AsTensor(output.name(), output.type());
  ASSIGN_OR_RETURN(ServedTensor matrix,
                   AsTensor(output.name(), element.map_type().value_type()));
  matrix.shape = {kUnknownDim, kUnknownDim};
  return matrix;
}

std::string Unserved(std::string_view role, std::string_view name,
                     const absl::Status& cause) {
  return absl::StrCat(role, " `", name,
                      "` needs insitu.v1.Worker/RunModel: ", cause.message());
}

}  // namespace

absl::StatusOr<Datatype> DatatypeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kDatatypes, name, &Datatype::name);
  if (found != kDatatypes.end()) return *found;
  std::string known;
  for (const Datatype& each : kDatatypes) {
    absl::StrAppend(&known, " ", each.name);
  }
  return PlanError("`", name, "` is not among the datatypes:", known);
}

absl::StatusOr<Datatype> DatatypeOf(DType dtype) {
  const auto* found = std::ranges::find(kDatatypes, dtype, &Datatype::dtype);
  if (found != kDatatypes.end()) return *found;
  return PlanError("the Open Inference Protocol has no datatype for ", dtype);
}

absl::StatusOr<ServedSignature> ServedSignatureOf(
    const v1::ModelMetadata& model) {
  ServedSignature signature;
  for (const onnx::ValueInfoProto& input : model.inputs()) {
    const onnx::TypeProto& type = input.type();
    const bool is_optional = type.has_optional_type();
    absl::StatusOr<ServedTensor> tensor = AsTensor(
        input.name(), is_optional ? type.optional_type().elem_type() : type);
    if (tensor.ok()) {
      tensor->is_optional = is_optional;
      signature.inputs.push_back(*std::move(tensor));
    } else if (!is_optional) {
      return PlanError(Unserved("input", input.name(), tensor.status()));
    }
  }
  for (const onnx::ValueInfoProto& output : model.outputs()) {
    absl::StatusOr<ServedTensor> tensor = AsOutput(output);
    if (tensor.ok()) {
      signature.outputs.push_back(*std::move(tensor));
    } else {
      signature.other_outputs[output.name()] =
          Unserved("output", output.name(), tensor.status());
    }
  }
  if (signature.outputs.empty() && !signature.other_outputs.empty()) {
    return PlanError(signature.other_outputs.begin()->second);
  }
  return signature;
}

}  // namespace insitu
