#include "client/cli/bindings.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/cli/descriptions.h"
#include "client/cli/npy.h"
#include "client/cli/text.h"
#include "client/cpp/lazy/conversions.h"
#include "common/base/errors.h"
#include "common/program/instruction.h"
#include "common/program/type_proto.h"

namespace insitu::cli {
namespace {

// Columns are read as float64, in which this may stand for 2^53 + 1.
constexpr double kFirstRoundedInteger = 0x1p53;

bool Fits(const Tensor& tensor, const onnx::TypeProto::Tensor& declared) {
  if (declared.elem_type() != static_cast<int>(tensor.dtype())) return false;
  return !declared.has_shape() ||
         std::ranges::equal(declared.shape().dim(), tensor.shape(),
                            [](const auto& dim, int64_t length) {
                              return !dim.has_dim_value() ||
                                     dim.dim_value() < 0 ||
                                     dim.dim_value() == length;
                            });
}

// 1 or 2.
absl::StatusOr<int> RankFor(const onnx::TypeProto& type, int64_t columns) {
  if (!type.tensor_type().has_shape()) return columns == 1 ? 1 : 2;
  const auto& dims = type.tensor_type().shape().dim();
  if (dims.size() != 1 && dims.size() != 2) {
    return PlanError("a dataset gives a vector or a matrix, not ",
                     OnnxTypeText(type));
  }
  const bool is_open =
      dims.size() == 2 && (!dims[1].has_dim_value() || dims[1].dim_value() < 0);
  const int64_t width = dims.size() == 1 ? 1 : dims[1].dim_value();
  if (is_open || width == columns) return dims.size();
  return PlanError(OnnxTypeText(type), " takes ", width, " column(s), not ",
                   columns);
}

Attributes SourceOf(const Bindings& bindings, const std::string& dataset) {
  Attributes attributes = bindings.site_choice;
  attributes.Set("dataset", dataset);
  return attributes;
}

}  // namespace

absl::StatusOr<Bindings> Bindings::Read(const ProgramOptions& options) {
  Bindings bindings = {.dropna = options.dropna};
  Strings sent = options.sites;
  sent.insert(sent.end(), options.exclude.begin(), options.exclude.end());
  if (options.datasets.empty() && (options.dropna || !sent.empty())) {
    return PlanError("--sites, --exclude and --dropna apply to --dataset only");
  }
  if (!options.sites.empty()) bindings.site_choice.Set("sites", options.sites);
  if (!options.exclude.empty()) {
    bindings.site_choice.Set("exclude", options.exclude);
  }
  auto check_is_new = [&](const std::string& name) {
    return bindings.arrays.contains(name) || bindings.datasets.contains(name)
               ? PlanError("`", name, "` is bound twice")
               : absl::OkStatus();
  };
  for (const DatasetBinding& binding : options.datasets) {
    RETURN_IF_ERROR(check_is_new(binding.name));
    bindings.datasets[binding.name] = binding;
    sent.push_back(binding.dataset);
    sent.insert(sent.end(), binding.columns.begin(), binding.columns.end());
  }
  for (const std::string& name : sent) {
    RETURN_IF_ERROR(sdk::internal::CheckUtf8(name));
  }
  std::vector<FileBinding> files = options.job.files;
  for (const FileBinding& binding : options.parameters) {
    RETURN_IF_ERROR(sdk::internal::CheckUtf8(binding.name));
    bindings.parameters[binding.name] = binding.name;
    files.push_back(binding);
  }
  for (const FileBinding& binding : files) {
    RETURN_IF_ERROR(check_is_new(binding.name));
    ASSIGN_OR_RETURN(const Tensor tensor, ReadNpy(binding.file));
    bindings.arrays[binding.name] = std::make_shared<const Value>(tensor);
  }
  return bindings;
}

absl::Status Bindings::FillInColumns(sdk::internal::Executor& executor,
                                     const sdk::RunOptions& limits) {
  for (auto& [name, binding] : datasets) {
    if (!binding.columns.empty()) continue;
    JobBuilder builder(*this);
    const std::vector<Ref> table = builder.AddCall(
        "input `" + name + "`", "table", {}, SourceOf(*this, binding.dataset));
    ASSIGN_OR_RETURN(const BoundJob bound,
                     std::move(builder).Finish({name}, table, {}));
    ASSIGN_OR_RETURN(const v1::ExplainResponse response,
                     executor.Explain(bound.job, /*types_only=*/true, limits));
    for (const v1::ColumnSchema& column : response.outputs(0).columns()) {
      binding.columns.push_back(column.name());
    }
  }
  return absl::OkStatus();
}

Strings Bindings::Names() const {
  Strings names;
  for (const auto& entry : arrays) names.push_back(entry.first);
  for (const auto& entry : datasets) names.push_back(entry.first);
  return names;
}

absl::StatusOr<std::vector<Value>> BoundJob::Check(
    std::vector<Value> values) const {
  for (size_t i = 0; i < cast_errors.size(); ++i) {
    const auto* all = values[names.size() + 2 * i].As<Tensor>();
    const auto* unchanged = values[names.size() + 2 * i + 1].As<Tensor>();
    if (all == nullptr || unchanged == nullptr || !all->SameBits(*unchanged)) {
      return DataError(cast_errors[i]);
    }
  }
  values.resize(names.size());
  return values;
}

void JobBuilder::AddModel(
    std::shared_ptr<const sdk::internal::ModelFile> model) {
  builder_.AddModel(model->metadata.sha256());
  bound_.job.models.push_back(std::move(model));
}

Ref JobBuilder::AddConstant(std::shared_ptr<const Value> value) {
  const Ref constant = builder_.Placeholder();
  bound_.job.constants[constant.id] = std::move(value);
  return constant;
}

std::vector<Ref> JobBuilder::AddCall(std::string_view place,
                                     std::string_view op,
                                     absl::Span<const Ref> inputs,
                                     const Attributes& attributes,
                                     int output_count) {
  v1::Instruction instruction;
  EncodeCall(op, attributes, instruction);
  instruction.set_location(builder_.AddPlace(Printable(place)));
  return builder_.Add(std::move(instruction), inputs, output_count);
}

// All inputs from one dataset share a table, and so their rows.
Ref JobBuilder::TableOf(std::string_view place, const std::string& dataset) {
  auto [entry, is_new] = tables_.try_emplace(dataset);
  Ref& table = entry->second;
  if (!is_new) return table;
  table = AddCall(place, "table", {}, SourceOf(bindings_, dataset))[0];
  if (!bindings_.dropna) return table;
  std::set<std::string> bound;
  for (const auto& [name, binding] : bindings_.datasets) {
    if (binding.dataset != dataset) continue;
    bound.insert(binding.columns.begin(), binding.columns.end());
  }
  table = AddCall("--dropna", "table.dropna", {table},
                  {{"columns", Strings(bound.begin(), bound.end())}})[0];
  return table;
}

absl::StatusOr<Ref> JobBuilder::AddColumns(const std::string& place,
                                           const DatasetBinding& binding,
                                           const onnx::TypeProto& type) {
  auto call = [&](std::string_view op, absl::Span<const Ref> inputs,
                  const Attributes& attributes = {}) {
    return AddCall(place, op, inputs, attributes)[0];
  };
  ASSIGN_OR_RETURN(const int rank, RankFor(type, std::ssize(binding.columns)));
  const int declared = type.tensor_type().elem_type();
  const bool is_text = declared == onnx::TensorProto::STRING;
  const Ref table = TableOf(place, binding.dataset);
  Ref cells;
  if (rank == 2 && !is_text) {
    cells =
        call("table.to_array",
             {call("table.select", {table}, {{"columns", binding.columns}})});
  } else {
    std::vector<Ref> columns;
    columns.reserve(binding.columns.size());
    for (const std::string& column : binding.columns) {
      columns.push_back(call("table.column", {table}, {{"name", column}}));
    }
    cells = rank == 1 ? columns[0] : call("column_stack", columns);
  }
  if (!type.has_tensor_type()) return cells;
  ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(declared));
  const Ref cast =
      is_text ? cells : call("astype", {cells}, {{"dtype", dtype}});
  if (IsFloat(dtype)) return cast;

  // No other type has a NaN, so a missing cell would pass for a value.
  Ref unchanged = call("equal", {cells, cast});
  if (IsInteger(dtype) && SizeOf(dtype) == sizeof(double)) {
    const Ref is_exact = call("less", {call("absolute", {cells}),
                                       builder_.Float(kFirstRoundedInteger)});
    unchanged = call("logical_and", {unchanged, is_exact});
  }
  if (rank == 2) unchanged = call("all", {unchanged}, {{"axis", Ints{1}}});
  counts_.push_back(call("table.count", {table}));
  counts_.push_back(
      call("table.count", {call("table.filter", {table, unchanged})}));
  bound_.cast_errors.push_back(absl::StrCat(
      place, ": some cells are missing",
      is_text ? "" : absl::StrCat(", or are not exact as ", dtype),
      bindings_.dropna ? "" : ". --dropna drops the rows with a missing cell"));
  return cast;
}

absl::StatusOr<Ref> JobBuilder::AddInput(const std::string& name,
                                         const onnx::TypeProto& type) {
  const std::string place = "input `" + name + "`";
  const bool is_typed = type.value_case() != onnx::TypeProto::VALUE_NOT_SET;
  if (is_typed && !type.has_tensor_type()) {
    return PlanError(place, " is ", OnnxTypeText(type),
                     "; a job takes tensors only. `insitu model run` takes "
                     "other kinds");
  }
  if (const auto array = bindings_.arrays.find(name);
      array != bindings_.arrays.end()) {
    const Value& value = *array->second;
    if (is_typed && !Fits(*value.As<Tensor>(), type.tensor_type())) {
      return PlanError(place, " is ", OnnxTypeText(type),
                       ", but its file holds ", OnnxTypeText(TypeOf(value)));
    }
    const Ref constant = AddConstant(array->second);
    if (bindings_.parameters.contains(name)) {
      parameters_[constant.id] = bindings_.parameters.at(name);
    }
    return constant;
  }
  const auto dataset = bindings_.datasets.find(name);
  if (dataset == bindings_.datasets.end()) {
    return PlanError(place, " (", OnnxTypeText(type),
                     ") is not bound; give --dataset ", name,
                     "=DATASET:COLUMN,... or --input ", name, "=FILE.npy");
  }
  absl::StatusOr<Ref> columns = AddColumns(place, dataset->second, type);
  RETURN_IF_ERROR(WithPrefix(columns.status(), place));
  return columns;
}

absl::StatusOr<BoundJob> JobBuilder::Finish(const Strings& names,
                                            absl::Span<const Ref> outputs,
                                            const Strings& wanted) && {
  bound_.names = wanted.empty() ? names : wanted;
  std::vector<Ref> results;
  for (const std::string& name : bound_.names) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      return PlanError("there is no output `", name,
                       "`; the outputs are: ", absl::StrJoin(names, ", "));
    }
    results.push_back(outputs[found - names.begin()]);
  }
  results.insert(results.end(), counts_.begin(), counts_.end());
  ASSIGN_OR_RETURN(bound_.job.program, builder_.Build({}));
  for (v1::Constant& constant : *bound_.job.program.mutable_constants()) {
    const auto declared = parameters_.find(constant.id());
    if (declared != parameters_.end()) constant.set_parameter(declared->second);
  }
  bound_.job.program.clear_outputs();
  for (Ref result : results) bound_.job.program.add_outputs(result.id);
  return std::move(bound_);
}

}  // namespace insitu::cli
