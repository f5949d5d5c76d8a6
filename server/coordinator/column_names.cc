#include "server/coordinator/column_names.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "server/engine/kernel.h"

namespace insitu {
namespace {

constexpr size_t kMaxNamesShown = 4;
constexpr int64_t kMaxColumnsTraced = 1 << 20;

struct Label {
  std::set<std::string> names;  // At most one more than are shown.
  bool is_unchanged = false;

  auto operator<=>(const Label&) const = default;
};

// Runs the graph on a single row whose elements are labels, by number.
class Tracer {
 public:
  Tracer(const Graph& graph, absl::Span<const Tensor> locals)
      : graph_(graph), locals_(locals) {}

  absl::StatusOr<Label> Trace(ValueId value, int64_t column) {
    for (NodeId id : graph_.ShardedAncestry({value})) {
      const Node& node = graph_.nodes()[id];
      for (ValueId output : node.outputs) {
        ASSIGN_OR_RETURN(const Tensor row, RowOf(node, output));
        ASSIGN_OR_RETURN(rows_[output], row.Contiguous());
      }
    }
    const Tensor& row = rows_[value];
    if (column < 0 || column >= row.size()) return PlanError("no such column");
    return *labels_[row.data<int64_t>()[column]];
  }

 private:
  int64_t Number(Label label) {
    auto [entry, is_new] =
        numbers_.try_emplace(std::move(label), labels_.size());
    if (is_new) labels_.push_back(&entry->first);
    return entry->second;
  }

  int64_t Mix(int64_t first, int64_t second) {
    Label mixed = {labels_[first]->names};
    for (const std::string& name : labels_[second]->names) {
      if (mixed.names.size() <= kMaxNamesShown) mixed.names.insert(name);
    }
    return Number(std::move(mixed));
  }

  absl::StatusOr<Tensor> RowOf(const Node& node, ValueId output) {
    const ValueInfo& info = graph_.values()[output];
    Shape shape = info.type.shape;
    shape[RowAxisOf(shape)] = 1;
    if (ElementCount(shape) > kMaxColumnsTraced) return PlanError("too wide");
    ASSIGN_OR_RETURN(Tensor row, Tensor::Allocate(DType::kInt64, shape));
    const auto cells = absl::MakeSpan(row.mutable_data<int64_t>(), row.size());
    std::ranges::fill(cells, Number({}));

    if (info.column_names.size() == 1 && !node.read) {
      std::ranges::fill(cells, Number({info.column_names, true}));
    } else if (node.read) {
      if (node.read->form == ReadForm::kComplete) return row;
      for (size_t i = 0; i < cells.size(); ++i) {
        cells[i] = Number({{node.read->columns[i]}, true});
      }
    } else if (node.rule.kind == AxisRule::Kind::kFilter) {
      return rows_[node.inputs[0]];
    } else if (node.op->element_flow == ElementFlow::kMoves &&
               rows_.contains(node.inputs[0])) {
      return Move(node);
    } else {
      RETURN_IF_ERROR(MixInputs(node, shape, cells));
    }
    return row;
  }

  absl::StatusOr<Tensor> Move(const Node& node) {
    Tensors inputs;
    for (ValueId input : node.inputs) {
      inputs.push_back(rows_.contains(input) ? rows_[input] : locals_[input]);
    }
    ASSIGN_OR_RETURN(const Tensors moved, RunKernel(graph_, node, inputs));
    return moved[0];
  }

  absl::Status MixInputs(const Node& node, Dims shape,
                         absl::Span<int64_t> cells) {
    for (ValueId input : node.inputs) {
      if (!rows_.contains(input)) continue;
      Tensor from = rows_[input];
      if (node.op->element_flow != ElementFlow::kElementwise) {
        int64_t all = Number({});
        for (int64_t label : from.elements<int64_t>()) all = Mix(all, label);
        from = Tensor::Scalar(all);
      }
      ASSIGN_OR_RETURN(from, from.BroadcastTo(shape).Contiguous());
      for (size_t i = 0; i < cells.size(); ++i) {
        cells[i] = Mix(cells[i], from.data<int64_t>()[i]);
      }
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  const absl::Span<const Tensor> locals_;
  absl::flat_hash_map<ValueId, Tensor> rows_;
  std::map<Label, int64_t> numbers_;
  std::vector<const Label*> labels_;
};

}  // namespace

std::string NameColumn(const Graph& graph, absl::Span<const Tensor> locals,
                       ValueId value, int64_t column) {
  const absl::StatusOr<Label> label =
      Tracer(graph, locals).Trace(value, column);
  if (!label.ok() || label->names.empty())
    return absl::StrCat("column ", column);
  Strings names;
  for (const std::string& name : label->names) {
    names.push_back(names.size() < kMaxNamesShown ? "`" + name + "`" : "...");
  }
  if (label->is_unchanged) return names[0];
  const bool is_alone = ElementCount(graph.type(value).shape) == 1;
  return absl::StrCat(is_alone ? "the column" : absl::StrCat("column ", column),
                      " (computed from ", absl::StrJoin(names, ", "), ")");
}

}  // namespace insitu
