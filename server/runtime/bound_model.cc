// A model as a graph's node uses it. The runtime's process knows one row set,
// and its answers are checked here, since kernels rely on their inputs' types.
#include <algorithm>
#include <optional>
#include <utility>

#include "common/base/errors.h"
#include "common/base/lru_cache.h"
#include "server/runtime/process.h"
#include "server/runtime/runtime.h"

namespace insitu {
namespace {

constexpr size_t kKnownUsesBytes = 64 << 10;
// So that the time limit of a call is not spent on very many rows.
constexpr int64_t kRowsPerRowByRowCall = 256;

// A use as the process is told of it.
struct PlainUse {
  TensorTypes inputs;  // Any row axis is RowDim(0).
  // What that stands for, if there is one.
  std::optional<int64_t> rows;
  bool row_by_row = false;
  std::string_view dataset;

  internal::RuntimeRequest Request(internal::RuntimeRequest::Task task) const {
    internal::RuntimeRequest request;
    request.set_task(task);
    request.set_threads(1);
    *request.mutable_input_types() = ToArrayTypes(inputs);
    request.set_row_by_row(row_by_row);
    return request;
  }
};

absl::StatusOr<PlainUse> PlainUseOf(const ModelUse& use) {
  PlainUse plain = {.inputs = {use.inputs.begin(), use.inputs.end()},
                    .row_by_row = use.row_by_row,
                    .dataset = use.dataset};
  for (TensorType& type : plain.inputs) {
    const int axis = RowAxisOf(type.shape);
    if (axis >= 0) plain.rows = std::exchange(type.shape[axis], RowDim(0));
  }
  if (plain.rows || !use.row_by_row) return plain;
  // Local arrays have their rows first.
  for (TensorType& type : plain.inputs) {
    if (type.rank() == 0 ||
        type.shape[0] != plain.rows.value_or(type.shape[0])) {
      return PlanError("row_by_row needs arrays with the same number of rows");
    }
    plain.rows = std::exchange(type.shape[0], RowDim(0));
  }
  if (!plain.rows) return PlanError("row_by_row needs an input");
  return plain;
}

absl::Status CheckOutputs(const TensorTypes& expected, int64_t rows,
                          const std::vector<Value>& outputs) {
  if (outputs.size() != expected.size()) {
    return absl::InternalError("the model gave the wrong number of outputs");
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto* tensor = outputs[i].As<Tensor>();
    if (tensor == nullptr) return PlanError("output ", i, " is not a tensor");
    auto fits = [&](int64_t wanted, int64_t length) {
      return wanted == kUnknownDim ||
             length == (IsRowDim(wanted) ? rows : wanted);
    };
    if (tensor->dtype() != expected[i].dtype ||
        !std::ranges::equal(expected[i].shape, tensor->shape(), fits)) {
      return PlanError(
          "output ", i, " is ", TypeText({tensor->dtype(), tensor->shape()}),
          ", where the model led us to expect ", TypeText(expected[i]));
    }
  }
  return absl::OkStatus();
}

}  // namespace

class Runtime::BoundModel : public Model {
 public:
  BoundModel(Runtime& runtime, ModelFile file, Principal caller)
      : runtime_(runtime), file_(std::move(file)), caller_(std::move(caller)) {}

  const std::string& id() const override { return file_.id; }
  absl::StatusOr<Tensor> Bytes() const override { return file_.read(); }

  absl::StatusOr<ModelTypes> Infer(const ModelUse& use,
                                   const StopToken& stop) const override {
    ASSIGN_OR_RETURN(const PlainUse plain, PlainUseOf(use));
    ASSIGN_OR_RETURN(const auto traced, Trace(plain, stop));
    ModelTypes types = *traced;
    for (TensorType& type : types.outputs) {
      std::ranges::replace_if(type.shape, IsRowDim, plain.rows.value_or(0));
    }
    return types;
  }

  absl::StatusOr<std::vector<Tensor>> Run(
      const ModelUse& use, absl::Span<const Tensor> inputs,
      const StopToken& stop) const override {
    ASSIGN_OR_RETURN(const PlainUse plain, PlainUseOf(use));
    ASSIGN_OR_RETURN(const auto types, Trace(plain, stop));
    int64_t rows = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int axis = RowAxisOf(plain.inputs[i].shape);
      if (axis >= 0) rows = inputs[i].dim(axis);
    }
    const int64_t step = use.row_by_row ? kRowsPerRowByRowCall : rows;
    std::vector<std::vector<Tensor>> parts(types->outputs.size());
    int64_t start = 0;
    do {
      ASSIGN_OR_RETURN(std::vector<Tensor> outputs,
                       RunRows(plain, types->outputs, inputs, start,
                               std::min(step, rows - start), stop));
      for (size_t i = 0; i < parts.size(); ++i)
        parts[i].push_back(std::move(outputs[i]));
      start += step;
    } while (start < rows);
    std::vector<Tensor> joined;
    for (const std::vector<Tensor>& output : parts) {
      ASSIGN_OR_RETURN(joined.emplace_back(), Concatenate(output, 0));
    }
    return joined;
  }

 private:
  absl::StatusOr<std::shared_ptr<const ModelTypes>> Trace(
      const PlainUse& use, const StopToken& stop) const {
    internal::RuntimeRequest request =
        use.Request(internal::RuntimeRequest::TRACE);
    std::string key = request.SerializeAsString();
    if (auto known = uses_.Find(key)) return known;
    ASSIGN_OR_RETURN(
        const RuntimeAnswer answer,
        runtime_.Call(file_, std::move(request), {}, {caller_}, stop));
    auto types = std::make_shared<ModelTypes>();
    ASSIGN_OR_RETURN(types->outputs,
                     FromArrayTypes(answer.reply.output_types()));
    types->row_bytes = std::max<int64_t>(answer.reply.row_bytes(), 0);
    auto is_placed = [&](const TensorType& type) {
      return std::ranges::count_if(type.shape, IsRowDim) ==
                 (use.rows ? 1 : 0) &&
             (!use.rows || std::ranges::count(type.shape, kUnknownDim) == 0) &&
             (!use.row_by_row || RowAxisOf(type.shape) == 0);
    };
    if (types->outputs.empty() ||
        !std::ranges::all_of(types->outputs, is_placed)) {
      return absl::InternalError("the runtime's types contradict the rows");
    }
    uses_.Insert(std::move(key), types,
                 types->outputs.size() * sizeof(TensorType));
    return types;
  }

  absl::StatusOr<std::vector<Tensor>> RunRows(const PlainUse& use,
                                              const TensorTypes& output_types,
                                              absl::Span<const Tensor> inputs,
                                              int64_t start, int64_t rows,
                                              const StopToken& stop) const {
    // The proof is for two rows or more: an axis of length one would broadcast,
    // or be squeezed away. So a lone row goes twice.
    const int64_t sent = rows == 1 && !use.row_by_row ? 2 : rows;
    std::vector<Value> values;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Tensor input = inputs[i];
      if (const int axis = RowAxisOf(use.inputs[i].shape); axis >= 0) {
        Shape shape = input.shape();
        shape[axis] = sent;
        input = input.Sliced(axis, start, rows).BroadcastTo(shape);
      }
      values.emplace_back(std::move(input));
    }
    ASSIGN_OR_RETURN(
        const RuntimeAnswer answer,
        runtime_.Call(file_, use.Request(internal::RuntimeRequest::RUN_ARRAYS),
                      std::move(values), {caller_, std::string(use.dataset)},
                      stop));
    RETURN_IF_ERROR(CheckOutputs(output_types, sent, answer.values));
    std::vector<Tensor> outputs;
    for (size_t i = 0; i < output_types.size(); ++i) {
      const Tensor& output = *answer.values[i].As<Tensor>();
      const int axis = RowAxisOf(output_types[i].shape);
      outputs.push_back(axis < 0 ? output : output.Sliced(axis, 0, rows));
    }
    return outputs;
  }

  Runtime& runtime_;
  const ModelFile file_;
  const Principal caller_;
  mutable LruCache<ModelTypes> uses_{kKnownUsesBytes};
};

ModelRef Runtime::Bind(ModelFile file, Principal caller) {
  return std::make_shared<const BoundModel>(*this, std::move(file),
                                            std::move(caller));
}

}  // namespace insitu
