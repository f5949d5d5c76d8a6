#include "server/runtime/child/signature.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/program/tf_types.h"
#include "common/program/type_proto.h"
#include "onnx/defs/printer.h"
#include "server/runtime/child/onnx_walk.h"
#include "utf8_validity.h"

namespace insitu {
namespace {

// Before it, every initializer had to be listed as an input, and none could be
// overridden.
constexpr int64_t kIrVersionWithDefaults = 4;

// For a tensor's type or a sparse one's. Exporters write -1 for any length.
template <typename Declared>
bool FitsElements(DType dtype, Dims shape, const Declared& declared) {
  auto fits = [](int64_t length, const onnx::TensorShapeProto::Dimension& dim) {
    return !dim.has_dim_value() || dim.dim_value() < 0 ||
           dim.dim_value() == length;
  };
  return declared.elem_type() == static_cast<int>(dtype) &&
         (!declared.has_shape() ||
          std::ranges::equal(shape, declared.shape().dim(), fits));
}

bool AllConform(const std::vector<Value>& values, const onnx::TypeProto& type) {
  return std::ranges::all_of(
      values, [&](const Value& value) { return Conforms(value, type); });
}

// An empty container takes the declared type, whatever its own.
Value Adapted(Value value, const onnx::TypeProto& type) {
  auto declared = [](const onnx::TypeProto& element) {
    return std::make_shared<const onnx::TypeProto>(element);
  };
  if (type.has_optional_type()) {
    const onnx::TypeProto& element = type.optional_type().elem_type();
    const auto* given = value.As<Optional>();
    if (given != nullptr && given->value == nullptr)
      return Optional{declared(element)};
    return Optional{declared(element),
                    std::make_shared<const Value>(
                        Adapted(given ? *given->value : value, element))};
  }
  if (auto* sequence = std::get_if<Sequence>(&value);
      sequence != nullptr && sequence->elements.empty() &&
      type.has_sequence_type()) {
    sequence->element_type = declared(type.sequence_type().elem_type());
  }
  return value;
}

const onnx::ValueInfoProto* FindInput(const v1::ModelMetadata& signature,
                                      const std::string& name) {
  for (const auto* inputs :
       {&signature.inputs(), &signature.inputs_with_defaults()}) {
    auto found = std::ranges::find(*inputs, name, &onnx::ValueInfoProto::name);
    if (found != inputs->end()) return &*found;
  }
  return nullptr;
}

}  // namespace

v1::ModelMetadata MetadataOf(const onnx::ModelProto& model) {
  v1::ModelMetadata metadata;
  const absl::flat_hash_set<std::string> defaults =
      InitializedNames(model.graph());
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    if (!defaults.contains(input.name())) {
      *metadata.add_inputs() = input;
      metadata.add_input_tf_types(TfTypeOf(input.type()));
    } else if (model.ir_version() >= kIrVersionWithDefaults) {
      *metadata.add_inputs_with_defaults() = input;
    }
  }
  for (const onnx::ValueInfoProto& output : model.graph().output()) {
    *metadata.add_outputs() = output;
    metadata.add_output_tf_types(TfTypeOf(output.type()));
  }
  metadata.set_ir_version(model.ir_version());
  *metadata.mutable_opsets() = model.opset_import();
  metadata.set_producer(ValidText(absl::StrCat(
      model.producer_name(), model.producer_version().empty() ? "" : " ",
      model.producer_version())));
  metadata.set_doc_string(ValidText(model.doc_string()));
  *metadata.mutable_metadata_props() = model.metadata_props();
  return metadata;
}

bool Conforms(const Value& value, const onnx::TypeProto& type) {
  if (const auto* tensor = value.As<Tensor>()) {
    return FitsElements(tensor->dtype(), tensor->shape(), type.tensor_type());
  }
  if (const auto* sparse = value.As<SparseTensor>()) {
    return FitsElements(sparse->values.dtype(), sparse->shape,
                        type.sparse_tensor_type());
  }
  if (const auto* sequence = value.As<Sequence>()) {
    // ONNX's own cases declare a scalar element where they mean any shape.
    onnx::TypeProto element = type.sequence_type().elem_type();
    if (element.has_tensor_type() &&
        element.tensor_type().shape().dim().empty()) {
      element.mutable_tensor_type()->clear_shape();
    }
    return type.has_sequence_type() && AllConform(sequence->elements, element);
  }
  if (const auto* map = value.As<Map>()) {
    return type.map_type().key_type() == static_cast<int>(map->keys.dtype()) &&
           AllConform(map->values, type.map_type().value_type());
  }
  const auto* optional = value.As<Optional>();
  return optional != nullptr && type.has_optional_type() &&
         (optional->value == nullptr ||
          Conforms(*optional->value, type.optional_type().elem_type()));
}

absl::StatusOr<std::map<std::string, Value>> BindInputs(
    const v1::ModelMetadata& signature, NamedValues inputs) {
  const bool is_positional = inputs.names.empty();
  if (is_positional ? std::ssize(inputs.values) > signature.inputs_size()
                    : inputs.values.size() != inputs.names.size()) {
    return PlanError(
        "there are ", inputs.values.size(), " input(s) for ",
        is_positional ? signature.inputs_size() : inputs.names.size(),
        " name(s)");
  }
  std::map<std::string, Value> bound;
  for (int i = 0; i < std::ssize(inputs.values); ++i) {
    const std::string& name =
        is_positional ? signature.inputs(i).name() : inputs.names[i];
    const onnx::ValueInfoProto* declared = FindInput(signature, name);
    if (declared == nullptr) {
      return PlanError("the model has no input `", name, "`; its inputs are ",
                       NamesText(signature.inputs()));
    }
    Value value = Adapted(inputs.values[i], declared->type());
    if (!Conforms(value, declared->type())) {
      return PlanError("input `", name, "` must be ",
                       OnnxTypeText(declared->type()), ", not ",
                       OnnxTypeText(TypeOf(inputs.values[i])));
    }
    if (!bound.emplace(name, std::move(value)).second) {
      return PlanError("input `", name, "` is given twice");
    }
  }
  for (const onnx::ValueInfoProto& input : signature.inputs()) {
    if (bound.contains(input.name())) continue;
    if (!input.type().has_optional_type()) {
      return PlanError("the model needs the input `", input.name(), "`, ",
                       OnnxTypeText(input.type()));
    }
    bound.emplace(input.name(), Adapted(Optional(), input.type()));
  }
  return bound;
}

std::string OnnxTypeText(const onnx::TypeProto& type) {
  return onnx::ProtoToString(type);
}

std::string NamesText(const ValueInfos& values) {
  if (values.empty()) return "none";
  return absl::StrJoin(values, ", ", [](std::string* out, const auto& value) {
    absl::StrAppend(out, "`", value.name(), "`");
  });
}

std::string ValidText(std::string_view text) {
  std::string valid(text);
  for (size_t at = 0; at < valid.size(); ++at) {
    at += utf8_range::SpanStructurallyValid(text.substr(at));
    if (at < valid.size()) valid[at] = '?';
  }
  return valid;
}

}  // namespace insitu
