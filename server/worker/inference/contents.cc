#include "server/worker/inference/contents.h"

#include <algorithm>
#include <set>
#include <type_traits>
#include <utility>

#include "absl/strings/escaping.h"
#include "common/base/errors.h"
#include "common/program/value_codec.h"
#include "utf8_validity.h"

namespace insitu {
namespace {

using InputTensor = inference::ModelInferRequest::InferInputTensor;
using OutputTensor = inference::ModelInferResponse::InferOutputTensor;
using InferParameters =
    google::protobuf::Map<std::string, inference::InferParameter>;

// Protobuf's own limit, less room for all but the tensors' bytes.
constexpr int64_t kMaxResponseBytes = (int64_t{1} << 31) - (128 << 20);

// To ignore one of these would give another answer than the caller expects.
absl::Status CheckTensorParameters(const InferParameters& parameters) {
  for (const auto& [key, value] : parameters) {
    if (key.starts_with("shared_memory")) {
      return absl::UnimplementedError(
          "shared memory is not supported; put the bytes in the message");
    }
    const bool is_off = value.has_int64_param() && value.int64_param() == 0;
    if (key == "classification" && !is_off) {
      return absl::UnimplementedError(
          "`classification` is not supported; ask for the scores themselves");
    }
  }
  return absl::OkStatus();
}

int64_t CountOf(const inference::InferTensorContents& contents) {
  return int64_t{contents.bool_contents_size()} + contents.int_contents_size() +
         contents.int64_contents_size() + contents.uint_contents_size() +
         contents.uint64_contents_size() + contents.fp32_contents_size() +
         contents.fp64_contents_size() + contents.bytes_contents_size();
}

template <typename T, typename Field>
absl::StatusOr<Tensor> FromField(const InputTensor& input, const Shape& shape,
                                 std::string_view name, const Field& field) {
  if (field.size() != CountOf(input.contents())) {
    return PlanError("the elements of ", input.datatype(), " belong in ", name);
  }
  if (field.size() != ElementCount(shape)) {
    return PlanError("shape ", ShapeText(shape), " has ", ElementCount(shape),
                     " elements, but ", name, " has ", field.size());
  }
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(DTypeOf<T>(), shape));
  T* out = tensor.mutable_data<T>();
  for (const auto& element : field) {
    if constexpr (!std::is_same_v<T, typename Field::value_type>) {
      if (!std::in_range<T>(element)) {
        return PlanError(element, " does not fit in ", input.datatype());
      }
    }
    *out++ = static_cast<T>(element);
  }
  return tensor;
}

absl::StatusOr<Tensor> FromTyped(const InputTensor& input, DType dtype,
                                 const Shape& shape) {
  const inference::InferTensorContents& c = input.contents();
  switch (dtype) {
    case DType::kBool:
      return FromField<bool>(input, shape, "bool_contents", c.bool_contents());
    case DType::kInt8:
      return FromField<int8_t>(input, shape, "int_contents", c.int_contents());
    case DType::kInt16:
      return FromField<int16_t>(input, shape, "int_contents", c.int_contents());
    case DType::kInt32:
      return FromField<int32_t>(input, shape, "int_contents", c.int_contents());
    case DType::kInt64:
      return FromField<int64_t>(input, shape, "int64_contents",
                                c.int64_contents());
    case DType::kUint8:
      return FromField<uint8_t>(input, shape, "uint_contents",
                                c.uint_contents());
    case DType::kUint16:
      return FromField<uint16_t>(input, shape, "uint_contents",
                                 c.uint_contents());
    case DType::kUint32:
      return FromField<uint32_t>(input, shape, "uint_contents",
                                 c.uint_contents());
    case DType::kUint64:
      return FromField<uint64_t>(input, shape, "uint64_contents",
                                 c.uint64_contents());
    case DType::kFloat32:
      return FromField<float>(input, shape, "fp32_contents", c.fp32_contents());
    case DType::kFloat64:
      return FromField<double>(input, shape, "fp64_contents",
                               c.fp64_contents());
    case DType::kString:
      return FromField<std::string>(input, shape, "bytes_contents",
                                    c.bytes_contents());
    default:
      if (ElementCount(shape) == 0 && CountOf(c) == 0) {
        return Tensor::Allocate(dtype, shape);
      }
      return PlanError(input.datatype(), " travels only in raw_input_contents");
  }
}

// `raw` is null if the request has typed contents.
absl::StatusOr<Value> DecodeInput(const InputTensor& input,
                                  const std::string* raw) {
  ASSIGN_OR_RETURN(const Datatype datatype, DatatypeNamed(input.datatype()));
  const Shape shape(input.shape().begin(), input.shape().end());
  if (std::ranges::any_of(shape, [](int64_t dim) { return dim < 0; })) {
    return PlanError("its shape has a negative length");
  }
  RETURN_IF_ERROR(CheckShapeLimits(shape));
  if (raw == nullptr) return FromTyped(input, datatype.dtype, shape);
  if (CountOf(input.contents()) > 0) {
    return PlanError("it has contents, in a request with raw_input_contents");
  }
  // Raw contents are laid out as our own tensors are.
  v1::Value value;
  value.mutable_tensor()->set_data_type(static_cast<int>(datatype.dtype));
  *value.mutable_tensor()->mutable_dims() = input.shape();
  value.mutable_tensor()->set_raw_data(*raw);
  return DecodeInline(value);
}

// Says which key each column of the matrix stands for.
void NameColumns(const Tensor& keys, InferParameters& parameters) {
  for (int64_t i = 0; i < keys.size(); ++i) {
    const Tensor key = keys.Sliced(0, i, 1);
    inference::InferParameter& out = parameters[absl::StrCat("key_", i)];
    if (keys.dtype() == DType::kInt64) {
      out.set_int64_param(*key.data<int64_t>());
    } else if (keys.dtype() == DType::kString) {
      const std::string& text = *key.data<std::string>();
      out.set_string_param(
          utf8_range::IsStructurallyValid(text) ? text : absl::CEscape(text));
    }
  }
}

// A row for each map, and a column for each key.
absl::StatusOr<Tensor> AsMatrix(const Sequence& maps, DType dtype,
                                InferParameters& parameters) {
  if (maps.elements.empty()) return Tensor::Allocate(dtype, {0, 0});
  absl::Status ragged =
      PlanError("only maps of scalars with the same keys make a matrix");
  const Map* first = maps.elements.front().As<Map>();
  if (first == nullptr) return ragged;
  ASSIGN_OR_RETURN(const Tensor keys, first->keys.Contiguous());
  const int64_t rows = std::ssize(maps.elements);
  ASSIGN_OR_RETURN(const Tensor cells,
                   Tensor::Allocate(dtype, {rows * keys.size()}));
  int64_t filled = 0;
  for (const Value& row : maps.elements) {
    const Map* map = row.As<Map>();
    if (map == nullptr || std::ssize(map->values) != keys.size()) return ragged;
    ASSIGN_OR_RETURN(const Tensor row_keys, map->keys.Contiguous());
    if (!row_keys.SameBits(keys)) return ragged;
    for (const Value& value : map->values) {
      const Tensor* cell = value.As<Tensor>();
      if (cell == nullptr || cell->size() != 1 || cell->dtype() != dtype) {
        return ragged;
      }
      ASSIGN_OR_RETURN(const Tensor flat, cell->Reshaped({1}));
      cells.Sliced(0, filled++, 1).CopyFrom(flat);
    }
  }
  NameColumns(keys, parameters);
  return cells.Reshaped({rows, keys.size()});
}

absl::StatusOr<Tensor> AsServed(const Value& value,
                                const ServedSignature& signature,
                                OutputTensor& out) {
  if (const auto* tensor = value.As<Tensor>()) return *tensor;
  const auto* maps = value.As<Sequence>();
  const auto declared =
      std::ranges::find(signature.outputs, out.name(), &ServedTensor::name);
  if (maps == nullptr || declared == signature.outputs.end()) {
    return PlanError("it is not a tensor");
  }
  return AsMatrix(*maps, declared->datatype.dtype, *out.mutable_parameters());
}

absl::Status EncodeOutput(const Value& value, const ServedSignature& signature,
                          int64_t& bytes_left, OutputTensor& out,
                          std::string& raw) {
  ASSIGN_OR_RETURN(const Tensor tensor, AsServed(value, signature, out));
  ASSIGN_OR_RETURN(const Datatype datatype, DatatypeOf(tensor.dtype()));
  bytes_left -= WireBytes(tensor);
  if (bytes_left < 0) {
    return absl::ResourceExhaustedError(
        "it is too large for one message; insitu.v1.Worker/RunModel has no "
        "such limit");
  }
  v1::Value wire;
  RETURN_IF_ERROR(ValueWriter(kMaxResponseBytes).Add(tensor, wire));
  out.set_datatype(datatype.name);
  *out.mutable_shape() = wire.tensor().dims();
  raw = std::move(*wire.mutable_tensor()->mutable_raw_data());
  return absl::OkStatus();
}

std::string Titled(std::string_view role, std::string_view name) {
  return absl::StrCat(role, " `", name, "`");
}

}  // namespace

absl::StatusOr<NamedValues> DecodeInferInputs(
    const inference::ModelInferRequest& request) {
  for (const InputTensor& input : request.inputs()) {
    RETURN_IF_ERROR(WithPrefix(CheckTensorParameters(input.parameters()),
                               Titled("input", input.name())));
  }
  const auto& raw = request.raw_input_contents();
  if (!raw.empty() && raw.size() != request.inputs_size()) {
    return PlanError("raw_input_contents has ", raw.size(), " entries for ",
                     request.inputs_size(), " inputs");
  }
  NamedValues inputs;
  for (int i = 0; i < request.inputs_size(); ++i) {
    const InputTensor& input = request.inputs(i);
    absl::StatusOr<Value> value =
        DecodeInput(input, raw.empty() ? nullptr : &raw[i]);
    RETURN_IF_ERROR(WithPrefix(value.status(), Titled("input", input.name())));
    inputs.names.push_back(input.name());
    inputs.values.push_back(*std::move(value));
  }
  return inputs;
}

absl::StatusOr<std::vector<std::string>> RequestedOutputs(
    const inference::ModelInferRequest& request,
    const ServedSignature& signature) {
  std::vector<std::string> names;
  if (request.outputs().empty()) {
    if (!signature.other_outputs.empty()) {
      return PlanError(signature.other_outputs.begin()->second,
                       ". The other outputs can be asked for by name");
    }
    for (const ServedTensor& output : signature.outputs) {
      names.push_back(output.name);
    }
  }
  std::set<std::string_view> seen;
  for (const auto& output : request.outputs()) {
    const std::string title = Titled("output", output.name());
    RETURN_IF_ERROR(
        WithPrefix(CheckTensorParameters(output.parameters()), title));
    const auto other = signature.other_outputs.find(output.name());
    if (other != signature.other_outputs.end()) return PlanError(other->second);
    if (!seen.insert(output.name()).second) {
      return PlanError(title, " is asked for twice");
    }
    names.push_back(output.name());
  }
  return names;
}

absl::Status EncodeInferOutputs(const NamedValues& outputs,
                                const ServedSignature& signature,
                                inference::ModelInferResponse& response) {
  int64_t bytes_left = kMaxResponseBytes;
  for (size_t i = 0; i < outputs.values.size(); ++i) {
    OutputTensor& out = *response.add_outputs();
    out.set_name(outputs.names[i]);
    RETURN_IF_ERROR(
        WithPrefix(EncodeOutput(outputs.values[i], signature, bytes_left, out,
                                *response.add_raw_output_contents()),
                   Titled("output", out.name())));
  }
  return absl::OkStatus();
}

}  // namespace insitu
