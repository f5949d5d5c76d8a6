#include "common/ops/graph.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/base/resources.h"
#include "common/ops/catalogue.h"
#include "common/ops/pooled_schema.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

absl::Status TwoRowAxesError() {
  return RowAxisError(
      "the result would pair every row with every other row, as X @ X.T does, "
      "but rows of different sites never meet. To sum over rows write X.T @ X; "
      "to combine row by row, give both operands the same row axis");
}

// A wrong declaration must not let rows pass as an aggregate.
absl::Status CheckRuleAgainstTypes(const Node& node,
                                   const TensorTypes& outputs) {
  for (const TensorType& type : outputs) {
    const int expected =
        node.row_set == kNone ? AxisRule::kNoAxis : node.rule.output_axis;
    const int axis = RowAxisOf(type.shape);
    if ((expected == AxisRule::kAxisOfEachType ? axis < 0 : axis != expected) ||
        std::ranges::count_if(type.shape, IsRowDim) > 1) {
      return absl::InternalError("the op's axis rule contradicts its types");
    }
    RETURN_IF_ERROR(CheckShapeLimits(type.shape));
  }
  return absl::OkStatus();
}

}  // namespace

ValueId Graph::AddParameter(TensorType type) {
  values_.push_back({.type = std::move(type), .parameter = parameter_count_++});
  return static_cast<ValueId>(values_.size() - 1);
}

ValueId Graph::AddLiteral(const Tensor& value) {
  TensorType type = {value.dtype(), value.shape()};
  std::string key = TypeText(type);
  if (value.dtype() == DType::kString) {
    for (const std::string& text : value.elements<std::string>()) {
      absl::StrAppend(&key, text.size(), ":", text);
    }
  } else {
    key.append(value.data<char>(), value.ByteSize());
  }
  auto [entry, is_new] = literals_by_bits_.try_emplace(key, values_.size());
  if (is_new) values_.push_back({.type = std::move(type), .literal = value});
  return entry->second;
}

void Graph::AddModel(ModelRef model) {
  ModelRef& known = models_[model->id()];
  if (known == nullptr) known = std::move(model);
}

int Graph::AddSource(Source source) {
  Strings names = {source.dataset};
  for (const Source::Site& site : source.sites) names.push_back(site.name);
  auto [entry, is_new] = row_sets_by_source_.try_emplace(
      Attributes{{"source", std::move(names)}}.Text(), row_sets_.size());
  if (is_new) {
    row_sets_.push_back({.source = static_cast<int>(sources_.size())});
    sources_.push_back(std::move(source));
  }
  return entry->second;
}

absl::StatusOr<ValueId> Graph::AddRead(int root_row_set, ColumnRead read) {
  const Source& source = sources_[row_sets_[root_row_set].source];
  Node node = {.op = &ReadOp(),
               .attributes = {{"dataset", source.dataset},
                              {"form", std::string(NameOf(read.form))},
                              {"columns", read.columns}},
               .row_set = root_row_set,
               .rule = {.kind = AxisRule::Kind::kKeep, .output_axis = 0}};
  const std::string key =
      absl::StrCat(root_row_set, " ", node.attributes.Text());
  if (auto known = nodes_by_call_.find(key); known != nodes_by_call_.end()) {
    return nodes_[known->second].outputs[0];
  }
  for (const Source::Site& site : source.sites) {
    const absl::Status valid = CheckRead(site.columns, read);
    if (valid.ok()) continue;
    return WithDetail(
        absl::Status(
            valid.code(),
            absl::StrCat("`", source.dataset, "` at ", site.name, ": ",
                         valid.message(), HarmonisingHint(site.columns, read))),
        {.sites = {site.name}});
  }
  TensorType type = {DTypeOf(read.form), {RowDim(root_row_set)}};
  if (read.form == ReadForm::kMatrix) {
    type.shape.push_back(std::ssize(read.columns));
  }
  node.read = std::move(read);
  return Append(key, std::move(node), {type})[0];
}

int Graph::AddMovableRows(MovableRows rows) {
  for (int id = 0; id < std::ssize(row_sets_); ++id) {
    std::optional<MovableRows>& known = sources_[row_sets_[id].source].movable;
    if (row_sets_[id].parent != kNone || !known || known->count != rows.count) {
      continue;
    }
    if (known->partitions.empty()) known->partitions = rows.partitions;
    if (rows.partitions.empty() || known->partitions == rows.partitions) {
      return id;
    }
  }
  row_sets_.push_back({.source = static_cast<int>(sources_.size())});
  sources_.push_back({.movable = std::move(rows)});
  return static_cast<int>(row_sets_.size() - 1);
}

ValueId Graph::AddPartition(int root_row_set, const TensorType& row,
                            Node leaf) {
  const std::string key =
      absl::StrCat(root_row_set, " partition(", absl::StrJoin(leaf.inputs, ","),
                   ")", leaf.attributes.Text());
  if (auto known = nodes_by_call_.find(key); known != nodes_by_call_.end()) {
    return nodes_[known->second].outputs[0];
  }
  leaf.op = &PartitionOp();
  leaf.row_set = root_row_set;
  leaf.rule = {.kind = AxisRule::Kind::kKeep, .output_axis = 0};
  TensorType type = row;
  type.shape.insert(type.shape.begin(), RowDim(root_row_set));
  return Append(key, std::move(leaf), {type})[0];
}

ValueId Graph::AddGather(ValueId value, int64_t rows) {
  const std::string key = absl::StrCat("gather ", value);
  if (auto known = nodes_by_call_.find(key); known != nodes_by_call_.end()) {
    return nodes_[known->second].outputs[0];
  }
  TensorType whole = type(value);
  whole.shape[RowAxisOf(whole.shape)] = rows;
  // A scattered array need not be fetched, but counts against the budget.
  const Node& producer = ProducerOf(value);
  if (producer.IsLeaf() && !producer.inputs.empty()) value = producer.inputs[0];
  return Append(key, {.op = &GatherOp(), .inputs = {value}}, {whole})[0];
}

absl::StatusOr<std::vector<ValueId>> Graph::AddNode(const OpDef& op,
                                                    std::vector<ValueId> inputs,
                                                    Attributes attributes) {
  if (op.infer == nullptr) return PlanError("is not a primitive op");
  // One instruction can become thousands of nodes.
  if (nodes_.size() * kBytesPerNode >
      static_cast<size_t>(AvailableMemoryBytes() / 4)) {
    return absl::ResourceExhaustedError(
        "the program's plan would take over a quarter of the memory");
  }
  if (stop_ != nullptr) {
    RETURN_IF_ERROR(stop_->Check());
  }
  RETURN_IF_ERROR(CheckSignature(op, inputs.size(), attributes));
  std::string key = absl::StrCat(op.name, "(", absl::StrJoin(inputs, ","), ")",
                                 attributes.Text());
  // Off the rows a model may draw random numbers, so no call repeats another.
  if (op.runs_model && std::ranges::none_of(inputs, [&](ValueId input) {
        return PlacementOf(input) == Placement::kSharded;
      })) {
    absl::StrAppend(&key, "#", nodes_.size());
  }
  if (auto known = nodes_by_call_.find(key); known != nodes_by_call_.end()) {
    return nodes_[known->second].outputs;
  }
  std::vector<TensorType> input_types;
  for (ValueId input : inputs) {
    if (std::ranges::count(type(input).shape, kUnknownDim) > 0) {
      return PlanError(
          "an input's length depends on the data; compute it "
          "first and go on with the result");
    }
    input_types.push_back(type(input));
  }
  Node node = {.op = &op,
               .attributes = std::move(attributes),
               .inputs = std::move(inputs)};
  if (op.runs_model) {
    auto model = models_.find(node.attributes.Get<std::string>("model"));
    if (model == models_.end()) {
      return PlanError("names a model that is not listed in `models`");
    }
    node.model = model->second;
  }
  const OpCall call = {node.attributes, input_types, node.model.get(), stop_};
  ASSIGN_OR_RETURN(TensorTypes outputs, op.infer(call));
  RETURN_IF_ERROR(Place(node, call, outputs));
  RETURN_IF_ERROR(CheckRuleAgainstTypes(node, outputs));
  return Append(key, std::move(node), outputs);
}

absl::Status Graph::Place(Node& node, const OpCall& call,
                          TensorTypes& outputs) {
  const auto* leader = std::ranges::find_if(
      call.inputs, [](const TensorType& t) { return RowAxisOf(t.shape) >= 0; });
  if (leader == call.inputs.end()) return absl::OkStatus();
  const int axis = RowAxisOf(leader->shape);
  const int64_t rows = leader->shape[axis];
  if (node.op->axis_rule != nullptr) {
    node.rule = node.op->axis_rule(
        call, static_cast<int>(leader - call.inputs.begin()), axis);
  }
  if (node.rule.kind == AxisRule::Kind::kWhole) return NeedsWholeRowsError();

  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Shape& shape = call.inputs[i].shape;
    const int aligned = node.rule.aligned[i];
    if (aligned != AxisRule::kNoAxis && shape[aligned] != rows) {
      return MismatchError(rows, shape[aligned], leader->shape, shape);
    }
    if (RowAxisOf(shape) != aligned) return TwoRowAxesError();
  }
  node.row_set = RowSetOf(rows);
  if (node.rule.kind == AxisRule::Kind::kSiteWhole) {
    // Partitions are no sites, so lowering has to gather such rows.
    if (MovableRowsOf(node.row_set) != nullptr) return NeedsWholeRowsError();
    // Among sites it is a reduction. Within one, see SiteCombiner.
    node.rule.kind = AxisRule::Kind::kReduce;
  }
  if (node.rule.kind == AxisRule::Kind::kFilter) {
    const int kept = FilteredRowSet(node.row_set, node.inputs.back());
    for (TensorType& type : outputs) {
      type.shape[node.rule.output_axis] = RowDim(kept);
    }
  }
  if (node.rule.RemovesAxis() && node.op->disclosure != nullptr) {
    node.disclosure = node.op->disclosure(call);
  }
  return absl::OkStatus();
}

int Graph::FilteredRowSet(int parent, ValueId mask) {
  auto [entry, is_new] = row_sets_by_mask_.try_emplace(mask, row_sets_.size());
  if (is_new) row_sets_.push_back({row_sets_[parent].source, parent});
  return entry->second;
}

const std::vector<ValueId>& Graph::Append(const std::string& key, Node node,
                                          const TensorTypes& outputs) {
  const auto id = static_cast<NodeId>(nodes_.size());
  node.origin = origin_;
  for (const TensorType& type : outputs) {
    node.outputs.push_back(static_cast<ValueId>(values_.size()));
    values_.push_back({.type = type, .node = id});
  }
  nodes_by_call_[key] = id;
  return nodes_.emplace_back(std::move(node)).outputs;
}

void Graph::NameColumn(ValueId value, std::string name) {
  values_[value].column_names.insert(std::move(name));
}

Placement Graph::PlacementOf(ValueId value) const {
  const NodeId node = values_[value].node;
  if (node == kNone || nodes_[node].row_set == kNone) return Placement::kLocal;
  return nodes_[node].ReducesRows() ? Placement::kPartial : Placement::kSharded;
}

int Graph::SourceOf(ValueId value) const {
  return row_sets_[ProducerOf(value).row_set].source;
}

const MovableRows* Graph::MovableRowsOf(int row_set) const {
  if (row_set == kNone) return nullptr;
  const Source& source = sources_[row_sets_[row_set].source];
  return source.movable ? &*source.movable : nullptr;
}

bool Graph::IsMovable(ValueId value) const {
  return PlacementOf(value) == Placement::kSharded &&
         MovableRowsOf(ProducerOf(value).row_set) != nullptr;
}

std::vector<NodeId> Graph::ShardedAncestry(
    absl::Span<const ValueId> values) const {
  std::vector<NodeId> ancestry;
  absl::flat_hash_set<NodeId> seen;
  auto visit = [&](ValueId value) {
    const NodeId node = values_[value].node;
    if (seen.insert(node).second) ancestry.push_back(node);
  };
  for (ValueId value : values) visit(value);
  for (size_t next = 0; next < ancestry.size();) {
    for (ValueId input : nodes_[ancestry[next++]].inputs) {
      if (PlacementOf(input) == Placement::kSharded) visit(input);
    }
  }
  std::ranges::sort(ancestry);
  return ancestry;
}

}  // namespace insitu
