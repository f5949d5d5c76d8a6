#include "server/runtime/child/model_check.h"

#include <algorithm>
#include <string>

#include "common/base/errors.h"
#include "common/program/onnx_limits.h"
#include "common/program/value_codec.h"
#include "common/types/packing.h"
#include "onnx/checker.h"
#include "onnx/defs/schema.h"
#include "onnx/inliner/inliner.h"
#include "server/runtime/child/onnx_walk.h"
#include "utf8_validity.h"

namespace insitu {
namespace {

using google::protobuf::DynamicCastMessage;

absl::Status CheckVersions(const onnx::ModelProto& model) {
  if (!model.has_graph() || model.opset_import().empty()) {
    return PlanError("the file has no ", model.has_graph() ? "opset" : "graph",
                     ": it is truncated, or is not an ONNX model");
  }
  if (model.ir_version() > kNewestIrVersion) {
    return PlanError("the model has IR version ", model.ir_version(),
                     "; the newest that is supported is ", kNewestIrVersion);
  }
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    const bool is_ml = opset.domain() == kOnnxMlDomain;
    // Exporters list domains that they do not use.
    if (!is_ml && !IsStandardDomain(opset.domain())) continue;
    const int64_t newest = is_ml ? kNewestOnnxMlOpset : kNewestOnnxOpset;
    if (opset.version() >= 1 && opset.version() <= newest) continue;
    return PlanError("the model uses opset ", opset.version(), " of `",
                     is_ml ? kOnnxMlDomain : kOnnxDomain,
                     "`, which is not supported. Export it for opset ", newest,
                     " or earlier");
  }
  return absl::OkStatus();
}

// How many entries the tensor's typed field has, and how many it needs.
std::pair<int64_t, int64_t> TypedEntries(const onnx::TensorProto& tensor,
                                         DType dtype, int64_t count) {
  const int64_t given = int64_t{tensor.float_data_size()} +
                        tensor.int32_data_size() + tensor.int64_data_size() +
                        tensor.double_data_size() + tensor.uint64_data_size() +
                        tensor.string_data_size();
  if (dtype == DType::kComplex64 || dtype == DType::kComplex128)
    return {given, 2 * count};
  return {given, BitsOf(dtype) < 8 ? PackedBytes(dtype, count) : count};
}

absl::Status CheckStoredTensor(const onnx::TensorProto& tensor) {
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL ||
      !tensor.external_data().empty()) {
    return PlanError(
        "keeps its values in another file (external data), but no path is "
        "opened on a caller's word. Save the model as one file");
  }
  ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(tensor.data_type()));
  if (std::ranges::any_of(tensor.dims(), [](int64_t dim) { return dim < 0; })) {
    return PlanError("has a negative length");
  }
  RETURN_IF_ERROR(CheckShapeLimits(tensor.dims()));
  const int64_t count = ElementCount(tensor.dims());
  const bool is_raw = tensor.has_raw_data() && dtype != DType::kString;
  const auto [given, needed] =
      is_raw ? std::pair<int64_t, int64_t>(std::ssize(tensor.raw_data()),
                                           PackedBytes(dtype, count))
             : TypedEntries(tensor, dtype, count);
  if (given == needed) return absl::OkStatus();
  return PlanError("has ", given, is_raw ? " bytes" : " entries",
                   ", but its shape, ", dtype, ShapeText(tensor.dims()),
                   ", needs ", needed);
}

absl::Status CheckDeclaredType(const onnx::TypeProto& declared) {
  const onnx::TypeProto* type = &declared;
  for (int depth = 0; depth <= kMaxValueDepth; ++depth) {
    if (type->has_sequence_type()) {
      type = &type->sequence_type().elem_type();
    } else if (type->has_map_type()) {
      type = &type->map_type().value_type();
    } else if (type->has_optional_type()) {
      type = &type->optional_type().elem_type();
    } else {
      Shape lengths;
      for (const auto& dim :
           (type->has_tensor_type() ? type->tensor_type().shape()
                                    : type->sparse_tensor_type().shape())
               .dim()) {
        lengths.push_back(dim.dim_value());
      }
      return CheckShapeLimits(lengths);
    }
  }
  return PlanError("a type is nested more than ", kMaxValueDepth, " deep");
}

absl::Status CheckPart(const google::protobuf::Message& part) {
  if (const auto* tensor = DynamicCastMessage<onnx::TensorProto>(&part)) {
    return WithPrefix(CheckStoredTensor(*tensor),
                      absl::StrCat("tensor `", tensor->name(), "`"));
  }
  if (const auto* sparse = DynamicCastMessage<onnx::SparseTensorProto>(&part)) {
    return WithPrefix(CheckShapeLimits(sparse->dims()), "a sparse tensor");
  }
  if (const auto* value = DynamicCastMessage<onnx::ValueInfoProto>(&part)) {
    return WithPrefix(CheckDeclaredType(value->type()),
                      absl::StrCat("`", value->name(), "`"));
  }
  const auto* type = DynamicCastMessage<onnx::TypeProto>(&part);
  return type != nullptr ? CheckDeclaredType(*type) : absl::OkStatus();
}

absl::Status CheckOp(const google::protobuf::Message& part) {
  const auto* node = DynamicCastMessage<onnx::NodeProto>(&part);
  if (node == nullptr) return absl::OkStatus();
  const std::string subject = node->name().empty()
                                  ? "a node"
                                  : absl::StrCat("node `", node->name(), "`");
  if (!IsStandardDomain(node->domain()) && node->domain() != kOnnxMlDomain) {
    return PlanError(
        subject, " is `", node->op_type(), "` of the domain `", node->domain(),
        "`, which needs a custom-op library. None is ever loaded: only ",
        "the ops of `", kOnnxDomain, "` and `", kOnnxMlDomain, "` run");
  }
  if (onnx::OpSchemaRegistry::Schema(
          node->op_type(),
          IsStandardDomain(node->domain()) ? "" : node->domain()) != nullptr) {
    return absl::OkStatus();
  }
  return PlanError(subject, " has the unknown op `", node->op_type(), "`");
}

absl::Status CheckSignatureNames(const onnx::GraphProto& graph) {
  if (graph.output().empty()) return PlanError("the model has no output");
  absl::flat_hash_set<std::string_view> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!inputs.insert(input.name()).second) {
      return PlanError("the model has two inputs named `", input.name(), "`");
    }
    if (input.type().value_case() == onnx::TypeProto::VALUE_NOT_SET) {
      return PlanError("the model's input `", input.name(), "` has no type");
    }
  }
  for (const auto* values : {&graph.input(), &graph.output()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      if (value.name().empty() ||
          !utf8_range::IsStructurallyValid(value.name())) {
        return PlanError(
            "an input's or output's name is empty, or is not UTF-8");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<onnx::ModelProto> ParseAndCheckModel(std::string_view file) {
  onnx::ModelProto model;
  if (!model.ParseFromString(file)) {
    return PlanError(
        "the file does not parse as an ONNX model: it is truncated, damaged or "
        "of another format, or its graphs or types are nested far too deep");
  }
  RETURN_IF_ERROR(CheckVersions(model));
  model.clear_training_info();
  RETURN_IF_ERROR(ForEachMessage(model, CheckPart));
  RETURN_IF_ERROR(CheckSignatureNames(model.graph()));
  if (!model.functions().empty()) {
    onnx::checker::check_function_call_cycles(model);
    onnx::inliner::InlineLocalFunctions(model, /*convert_version=*/true);
    // So that the proof and ONNX Runtime cannot read a node differently.
    model.clear_functions();
  }
  RETURN_IF_ERROR(ForEachMessage(model.graph(), CheckOp));
  return model;
}

}  // namespace insitu
