#include "server/runtime/child/array_session.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/shape_rules.h"
#include "common/program/onnx_limits.h"
#include "common/program/type_proto.h"
#include "server/runtime/child/onnx_walk.h"
#include "server/runtime/child/signature.h"
#include "server/runtime/trace/determinism.h"
#include "server/runtime/trace/trace.h"

namespace insitu {
namespace {

constexpr std::string_view kRowByRowHint =
    ". To run the model on one row at a time, set row_by_row (in Python, "
    "row_by_row=True)";

// The lengths that the inputs give to the model's symbolic ones.
using Symbols = std::map<std::string, int64_t>;

bool HasRows(const TensorType& type) { return RowAxisOf(type.shape) >= 0; }

// A batch of one, or the bare row if the model declares no axis for batches.
TensorType OneRowOf(TensorType type, const onnx::TypeProto::Tensor& declared) {
  const int axis = RowAxisOf(type.shape);
  if (axis < 0) return type;
  type.shape[axis] = 1;
  if (declared.has_shape() && declared.shape().dim_size() == type.rank() - 1) {
    type.shape.erase(type.shape.begin() + axis);
  }
  return type;
}

absl::Status CheckArray(const onnx::ValueInfoProto& input,
                        const TensorType& given, Symbols& symbols) {
  const onnx::TypeProto::Tensor& declared = input.type().tensor_type();
  const std::string mismatch =
      absl::StrCat("input `", input.name(), "` must be ",
                   OnnxTypeText(input.type()), ", not ", TypeText(given));
  if (!input.type().has_tensor_type())
    return PlanError(mismatch, "; in a program a model takes only tensors");
  ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(declared.elem_type()));
  if (dtype != given.dtype) {
    const bool can_cast = IsReal(dtype) && IsReal(given.dtype);
    return PlanError(
        mismatch,
        can_cast ? absl::StrCat("; convert it with astype(\"", dtype, "\")")
                 : "");
  }
  if (!declared.has_shape()) return absl::OkStatus();
  if (declared.shape().dim_size() != given.rank()) return PlanError(mismatch);
  for (int axis = 0; axis < given.rank(); ++axis) {
    const auto& dim = declared.shape().dim(axis);
    if (!dim.dim_param().empty()) symbols[dim.dim_param()] = given.shape[axis];
    if (!dim.has_dim_value() || dim.dim_value() < 0 ||
        dim.dim_value() == given.shape[axis])
      continue;
    if (!IsRowDim(given.shape[axis])) return PlanError(mismatch);
    return RowAxisError(
        absl::StrCat(mismatch, ": its axis for the rows has a fixed length",
                     dim.dim_value() == 1 ? kRowByRowHint : ""));
  }
  return absl::OkStatus();
}

// ONNX Runtime's optimisations believe declared shapes, which the proof does
// not.
void ForgetShapesInSubgraphs(onnx::GraphProto& graph) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    // A Loop needs its own, and the proof believes nothing about what it gives.
    if (node.op_type() == "Loop") continue;
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (!attribute.has_g()) continue;
      onnx::GraphProto& body = *attribute.mutable_g();
      body.clear_value_info();
      for (auto* values : {body.mutable_input(), body.mutable_output()}) {
        for (onnx::ValueInfoProto& value : *values) {
          if (value.type().has_tensor_type())
            value.mutable_type()->mutable_tensor_type()->clear_shape();
        }
      }
      ForgetShapesInSubgraphs(body);
    }
  }
}

// Leaves the graph with exactly these inputs, no other declared type, and no
// ZipMap.
void Specialise(onnx::ModelProto& model, absl::Span<const TracedInput> inputs) {
  model.set_ir_version(kNewestIrVersion);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.clear_value_info();
  for (onnx::ValueInfoProto& output : *graph.mutable_output())
    output.clear_type();
  graph.clear_input();
  for (const TracedInput& input : inputs) {
    onnx::ValueInfoProto& declared = *graph.add_input();
    declared.set_name(input.name);
    *declared.mutable_type() = ToTypeProto(input.type);
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.op_type() != "ZipMap") continue;
    node.set_op_type("Identity");
    node.clear_domain();
    node.clear_attribute();
  }
  // A model of ML ops alone need not have imported the standard ones.
  if (std::ranges::none_of(model.opset_import(), [](const auto& opset) {
        return IsStandardDomain(opset.domain());
      })) {
    model.add_opset_import()->set_version(kNewestOnnxOpset);
  }
}

// Fills in what inference left open from the model's own word, which every run
// then checks.
void AddDeclared(const onnx::TypeProto::Tensor& declared,
                 const Symbols& symbols, std::optional<TensorType>& type) {
  const absl::StatusOr<DType> dtype = DTypeFromNumber(declared.elem_type());
  if (!dtype.ok() || !declared.has_shape()) return;
  const int rank = declared.shape().dim_size();
  if (!type) type = {*dtype, Shape(rank, kUnknownDim)};
  for (int axis = 0; axis < rank && rank == type->rank(); ++axis) {
    const auto& dim = declared.shape().dim(axis);
    if (type->shape[axis] != kUnknownDim) continue;
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      type->shape[axis] = dim.dim_value();
    if (symbols.contains(dim.dim_param()))
      type->shape[axis] = symbols.at(dim.dim_param());
  }
}

absl::StatusOr<TensorTypes> TypesOfOutputs(const NamedValues& outputs) {
  TensorTypes types;
  for (size_t i = 0; i < outputs.values.size(); ++i) {
    const auto* tensor = outputs.values[i].As<Tensor>();
    if (tensor == nullptr) {
      return PlanError("output `", outputs.names[i], "` is ",
                       OnnxTypeText(TypeOf(outputs.values[i])),
                       "; in a program a model gives only tensors, and a "
                       "ZipMap's as a matrix");
    }
    types.push_back({tensor->dtype(), tensor->shape()});
  }
  return types;
}

// The last resort: a run on zeros. Its lengths are taken to hold for other
// inputs only if they must, as they do row by row.
absl::StatusOr<TensorTypes> CompleteByTrial(
    const Session& session, const TensorTypes& inputs,
    const std::vector<std::optional<TensorType>>& known, bool needs_lengths) {
  auto is_enough = [&](const std::optional<TensorType>& type) {
    return type && (!needs_lengths ||
                    std::ranges::count(type->shape, kUnknownDim) == 0);
  };
  TensorTypes types(known.size());
  if (!std::ranges::all_of(known, is_enough)) {
    NamedValues zeros;
    for (const TensorType& type : inputs) {
      ASSIGN_OR_RETURN(zeros.values.emplace_back(),
                       Tensor::Zeros(type.dtype, type.shape));
    }
    ASSIGN_OR_RETURN(const NamedValues outputs,
                     session.Run(std::move(zeros), {}));
    ASSIGN_OR_RETURN(types, TypesOfOutputs(outputs));
  }
  for (size_t i = 0; i < known.size(); ++i) {
    if (is_enough(known[i])) {
      types[i] = *known[i];
    } else if (!needs_lengths) {
      std::ranges::fill(types[i].shape, kUnknownDim);
    }
  }
  return types;
}

// The rows take the place of a batch axis of one, or else come before all axes.
TensorType WithRows(TensorType one_row, bool inputs_have_batch_axis) {
  if (!inputs_have_batch_axis || one_row.shape.empty() ||
      one_row.shape[0] != 1) {
    one_row.shape.insert(one_row.shape.begin(), 1);
  }
  one_row.shape[0] = RowDim(0);
  return one_row;
}

absl::Status WithRowByRowHint(const absl::Status& error) {
  if (DetailOf(error).rule != kShapeRule) return error;
  return RowAxisError(absl::StrCat(error.message(), kRowByRowHint));
}

}  // namespace

absl::StatusOr<std::unique_ptr<ArraySession>> ArraySession::Load(
    onnx::ModelProto model, const ModelUse& use) {
  const v1::ModelMetadata declared = MetadataOf(model);
  if (std::ssize(use.inputs) != declared.inputs_size()) {
    return PlanError("the model takes ", declared.inputs_size(), " input(s) (",
                     NamesText(declared.inputs()), "), not ",
                     use.inputs.size());
  }
  std::unique_ptr<ArraySession> loaded(new ArraySession());
  loaded->row_by_row_ = use.row_by_row;
  loaded->given_.assign(use.inputs.begin(), use.inputs.end());
  Symbols symbols;
  std::vector<TracedInput> inputs;
  bool has_batch_axis = false;
  for (int i = 0; i < declared.inputs_size(); ++i) {
    const onnx::ValueInfoProto& input = declared.inputs(i);
    const TensorType& given = use.inputs[i];
    const TensorType& fed = loaded->fed_.emplace_back(
        use.row_by_row ? OneRowOf(given, input.type().tensor_type()) : given);
    RETURN_IF_ERROR(CheckArray(input, fed, symbols));
    has_batch_axis |= HasRows(given) && fed.rank() == given.rank();
    inputs.push_back({input.name(), fed});
  }
  // A later round computes a site's values again, and must get the same ones.
  if (std::ranges::any_of(use.inputs, HasRows)) {
    RETURN_IF_ERROR(CheckDeterministic(model));
  }
  if (std::ranges::any_of(loaded->fed_, HasRows))
    ForgetShapesInSubgraphs(*model.mutable_graph());
  Specialise(model, inputs);
  ASSIGN_OR_RETURN(loaded->session_, Session::Load(model, /*threads=*/1));
  absl::StatusOr<Trace> trace = TraceModel(model, inputs);
  RETURN_IF_ERROR(WithRowByRowHint(trace.status()));
  for (int i = 0; i < declared.outputs_size(); ++i) {
    AddDeclared(declared.outputs(i).type().tensor_type(), symbols,
                trace->outputs[i]);
  }
  ASSIGN_OR_RETURN(loaded->fetched_,
                   CompleteByTrial(*loaded->session_, loaded->fed_,
                                   trace->outputs, use.row_by_row));
  loaded->types_.row_bytes = trace->row_bytes;
  for (const TensorType& type : loaded->fetched_) {
    loaded->types_.outputs.push_back(
        use.row_by_row ? WithRows(type, has_batch_axis) : type);
  }
  return loaded;
}

absl::StatusOr<std::vector<Value>> ArraySession::Run(
    std::vector<Value> inputs) const {
  if (row_by_row_) return RunRowByRow(inputs);
  ASSIGN_OR_RETURN(NamedValues outputs,
                   session_->Run({.values = std::move(inputs)}, {}));
  return std::move(outputs.values);
}

absl::StatusOr<std::vector<Value>> ArraySession::RunRowByRow(
    const std::vector<Value>& inputs) const {
  const auto leader = std::ranges::find_if(given_, HasRows) - given_.begin();
  const int64_t rows =
      inputs[leader].As<Tensor>()->dim(RowAxisOf(given_[leader].shape));
  std::vector<Tensor> stacked;
  for (TensorType type : types_.outputs) {
    type.shape[0] = rows;
    ASSIGN_OR_RETURN(stacked.emplace_back(),
                     Tensor::Allocate(type.dtype, type.shape));
  }
  for (int64_t row = 0; row < rows; ++row) {
    NamedValues one_row;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Tensor input = *inputs[i].As<Tensor>();
      if (HasRows(given_[i]))
        input = input.Sliced(RowAxisOf(given_[i].shape), row, 1);
      ASSIGN_OR_RETURN(input, input.Contiguous());
      ASSIGN_OR_RETURN(one_row.values.emplace_back(),
                       input.Reshaped(fed_[i].shape));
    }
    ASSIGN_OR_RETURN(const NamedValues outputs,
                     session_->Run(std::move(one_row), {}));
    ASSIGN_OR_RETURN(const TensorTypes types, TypesOfOutputs(outputs));
    for (size_t i = 0; i < stacked.size(); ++i) {
      if (types[i] != fetched_[i]) {
        return PlanError("output `", outputs.names[i], "` is ",
                         TypeText(types[i]), " for one row, but must be ",
                         TypeText(fetched_[i]), " for all");
      }
      Tensor place = stacked[i].Sliced(0, row, 1);
      ASSIGN_OR_RETURN(const Tensor result,
                       outputs.values[i].As<Tensor>()->Reshaped(place.shape()));
      place.CopyFrom(result);
    }
  }
  return std::vector<Value>(stacked.begin(), stacked.end());
}

}  // namespace insitu
