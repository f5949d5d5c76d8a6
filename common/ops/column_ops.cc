// What pandas does to one column: fillna, replace, map and cut.
#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/categories.h"
#include "common/ops/lowering.h"
#include "common/ops/times.h"

namespace insitu {
namespace {

bool HoldsText(const Lowering& lowering, const Operand& x) {
  return lowering.type(x).dtype == DType::kString;
}

// The result is as categorical as `x`, so a new value must be a level too.
Expr WithLevelsOf(const Operand& x, Expr result) {
  RETURN_IF_ERROR(result.status());
  result->levels = x.levels;
  return result;
}

Expr FillMissing(Lowering& lowering, const Operands& in, const Attributes&) {
  ASSIGN_OR_RETURN(
      Operand filled,
      lowering.Call("where", {lowering.Call("isnan", {in[0]}), in[1], in[0]}));
  if (in[0].boolean_column && lowering.type(in[1]).dtype == DType::kBool) {
    ASSIGN_OR_RETURN(filled, lowering.Cast(filled, DType::kBool));
  }
  return WithLevelsOf(in[0], filled);
}

// Inputs: x, old, new. Gives each element's position in `old`.
Expr FindOld(Lowering& lowering, const Operands& in,
             const Attributes& attributes = {}) {
  const Shape old_shape = lowering.type(in[1]).shape;
  if (old_shape.size() != 1 || old_shape[0] < 0 ||
      old_shape != lowering.type(in[2]).shape) {
    return PlanError(
        "the old and the new values must be vectors of one length");
  }
  if (HoldsText(lowering, in[0]) != HoldsText(lowering, in[1])) {
    return PlanError(HoldsText(lowering, in[0])
                         ? "looks for numbers, but the column holds text"
                         : "looks for text, but the column holds numbers");
  }
  return lowering.Call("cells.find", {in[0], in[1]}, attributes);
}

Expr NewAt(Lowering& lowering, const Expr& positions, const Operand& values) {
  ASSIGN_OR_RETURN(const Operand wide,
                   HoldsText(lowering, values)
                       ? values
                       : lowering.Cast(values, DType::kFloat64));
  return ValuesAt(lowering, positions, wide);
}

Expr MapValues(Lowering& lowering, const Operands& in, const Attributes&) {
  ASSIGN_OR_RETURN(Operand mapped,
                   NewAt(lowering, FindOld(lowering, in), in[2]));
  mapped.boolean_column = lowering.type(in[2]).dtype == DType::kBool;
  return mapped;
}

Expr ReplaceValues(Lowering& lowering, const Operands& in, const Attributes&) {
  // A column cannot mix text and numbers, so no element may stay as it is.
  if (HoldsText(lowering, in[1]) != HoldsText(lowering, in[2])) {
    const std::string name = SchemaOfVector(lowering, in[0]).name;
    return NewAt(lowering, FindOld(lowering, in, {{"levels_of", name}}), in[2]);
  }
  const Expr positions = FindOld(lowering, in);
  return WithLevelsOf(
      in[0], lowering.Call("where", {lowering.Call("isnan", {positions}), in[0],
                                     NewAt(lowering, positions, in[2])}));
}

// "(30, 40]" and so on.
absl::StatusOr<Strings> IntervalNames(Lowering& lowering, const Operand& edges,
                                      bool right, bool closed_ends) {
  const std::optional<Tensor> known = lowering.ValueOf(edges);
  Strings ends;
  if (!known || !VisitArithmetic(known->dtype(), [&]<typename T>() {
        for (const T edge : known->elements<T>()) {
          ends.push_back(NumberName(static_cast<double>(edge)));
        }
      })) {
    return PlanError("needs `labels`, since its edges are not a literal");
  }
  Strings names;
  for (size_t i = 1; i < ends.size(); ++i) {
    if (ends[i - 1] == ends[i]) return PlanError("the edges must all differ");
    names.push_back(absl::StrCat(!right || (closed_ends && i == 1) ? "[" : "(",
                                 ends[i - 1], ", ", ends[i],
                                 right ? "]" : ")"));
  }
  return names;
}

Expr CutAtEdges(Lowering& lowering, const Operands& in,
                const Attributes& attributes) {
  const bool right = attributes.Get("right", true);
  const bool closed_ends = right && attributes.Get<bool>("include_lowest");
  ASSIGN_OR_RETURN(
      const Operand positions,
      lowering.Call("cells.bin", {in[0], in[1]},
                    {{"right", right}, {"closed_ends", closed_ends}}));
  const auto* labels = attributes.Find<Strings>("labels");
  ASSIGN_OR_RETURN(const Strings names,
                   labels != nullptr
                       ? *labels
                       : IntervalNames(lowering, in[1], right, closed_ends));
  const int64_t intervals = lowering.type(in[1]).shape[0] - 1;
  if (std::ssize(names) != intervals) {
    return PlanError("has ", intervals, " interval(s), but ", names.size(),
                     " label(s)");
  }
  const bool as_text = !attributes.Get<bool>("numeric");
  ASSIGN_OR_RETURN(LevelsRef levels,
                   DeclareLevels({"labels", as_text ? ColumnKind::kString
                                                    : ColumnKind::kFloat},
                                 names));
  ASSIGN_OR_RETURN(const Tensor values, LevelValues(levels->names, as_text));
  ASSIGN_OR_RETURN(Operand result,
                   ValuesAt(lowering, positions, lowering.Literal(values)));
  result.levels = std::move(levels);
  return result;
}

Expr CategorizeVector(Lowering& lowering, const Operands& in,
                      const Attributes& attributes) {
  Operand x = in[0];
  ASSIGN_OR_RETURN(x.levels,
                   DeclareLevels(SchemaOfVector(lowering, x),
                                 attributes.Get<Strings>("levels"),
                                 attributes.Find<std::string>("reference")));
  return x;
}

auto LowerWith(Expr (*apply)(Lowering&, const Operands&, const Attributes&)) {
  return [apply](Lowering& lowering, const Operands& in,
                 const Attributes& attributes) {
    return Single(apply(lowering, in, attributes));
  };
}

}  // namespace

void DeclareColumnOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "column.fillna",
                 .inputs = {"x", "value"},
                 .takes_weak = true,
                 .lower = LowerWith(FillMissing)});
  ops.push_back({.name = "column.replace",
                 .inputs = {"x", "old", "new"},
                 .lower = LowerWith(ReplaceValues)});
  ops.push_back({.name = "column.map",
                 .inputs = {"x", "old", "new"},
                 .lower = LowerWith(MapValues)});
  ops.push_back({.name = "column.cut",
                 .inputs = {"x", "edges"},
                 .attributes = {{"labels", AttributeType::kStrings},
                                {"numeric", AttributeType::kBool},
                                {"right", AttributeType::kBool},
                                {"include_lowest", AttributeType::kBool}},
                 .lower = LowerWith(CutAtEdges)});
  ops.push_back({
      .name = "column.categorize",
      .attributes = {{"levels", AttributeType::kStrings, true},
                     {"reference", AttributeType::kString}},
      .lower = LowerWith(CategorizeVector),
  });
  DeclareTimeOps(ops);
}

}  // namespace insitu
