#include "common/ops/categories.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr size_t kMaxLevels = 10'000;
// From here on a float64 cannot tell neighbouring integers apart.
constexpr double kFirstInexactInteger = 0x1p53;

std::optional<double> NumberOfLevel(const std::string& name) {
  if (name == "False") return 0;
  if (name == "True") return 1;
  double number = 0;
  if (!absl::SimpleAtod(name, &number) || std::isnan(number)) {
    return std::nullopt;
  }
  return number;
}

absl::StatusOr<std::string> SpellLevel(const ColumnSchema& column,
                                       const std::string& name) {
  if (column.kind == ColumnKind::kString) {
    return name;
  }
  const std::optional<double> number = NumberOfLevel(name);
  if (column.kind == ColumnKind::kBool && (number == 0 || number == 1)) {
    return number == 0 ? "False" : "True";
  }
  if (column.kind == ColumnKind::kInteger && number &&
      std::abs(*number) >= kFirstInexactInteger) {
    return PlanError("the levels of `", column.name, "` must be under 2**53");
  }
  if (number && (column.kind == ColumnKind::kInteger ||
                 column.kind == ColumnKind::kFloat)) {
    return NumberName(*number);
  }
  return PlanError("column `", column.name, "` holds ", ContentOf(column.kind),
                   ", so `", name, "` cannot be one of its levels");
}

}  // namespace

ColumnKind KindOf(DType dtype) {
  if (dtype == DType::kBool) return ColumnKind::kBool;
  if (dtype == DType::kString) return ColumnKind::kString;
  if (IsInteger(dtype)) return ColumnKind::kInteger;
  return IsFloat(dtype) ? ColumnKind::kFloat : ColumnKind::kUnsupported;
}

ColumnSchema SchemaOfVector(Lowering& lowering, const Operand& x) {
  const Graph& graph = lowering.graph();
  ColumnSchema column = {.name = "x",
                         .kind = x.boolean_column
                                     ? ColumnKind::kBool
                                     : KindOf(graph.type(x.value).dtype)};
  for (ValueId value = x.value; graph.values()[value].node != kNone;) {
    const std::set<std::string>& names = graph.values()[value].column_names;
    const Node& node = graph.ProducerOf(value);
    if (names.size() == 1) {
      column.name = *names.begin();
    } else if (node.read && node.read->columns.size() == 1) {
      column.name = node.read->columns[0];
    } else if (node.rule.kind == AxisRule::Kind::kFilter) {
      value = node.inputs[0];
      continue;
    }
    break;
  }
  return column;
}

std::string NumberName(double number) {
  if (std::abs(number) < kFirstInexactInteger && number == std::trunc(number)) {
    return absl::StrCat(static_cast<int64_t>(number));
  }
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.begin(), text.end(), number).ptr};
}

absl::StatusOr<LevelsRef> DeclareLevels(const ColumnSchema& column,
                                        const Strings& names,
                                        const std::string* reference) {
  if (names.empty() || names.size() > kMaxLevels) {
    return PlanError("`", column.name, "` must have from 1 to ", kMaxLevels,
                     " levels");
  }
  Levels levels;
  absl::flat_hash_set<std::string> seen;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(levels.names.emplace_back(), SpellLevel(column, name));
    if (seen.insert(levels.names.back()).second) continue;
    return PlanError("`", column.name, "` has the level `", name, "` twice");
  }
  if (reference != nullptr) {
    const std::string name =
        SpellLevel(column, *reference).value_or(*reference);
    const auto found = std::ranges::find(levels.names, name);
    if (found == levels.names.end()) {
      return PlanError("the reference `", *reference,
                       "` is not among the levels of `", column.name, "`");
    }
    levels.reference = found - levels.names.begin();
  }
  return std::make_shared<const Levels>(std::move(levels));
}

absl::StatusOr<Tensor> LevelValues(const Strings& names, bool as_text) {
  if (as_text) return Tensor::Vector<std::string>(names);
  std::vector<double> numbers;
  for (const std::string& name : names) {
    const std::optional<double> number = NumberOfLevel(name);
    if (!number) return PlanError("the level `", name, "` is not a number");
    numbers.push_back(*number);
  }
  return Tensor::Vector<double>(numbers);
}

Expr LevelCodes(Lowering& lowering, const Expr& x, const Strings& levels,
                const std::string& column) {
  RETURN_IF_ERROR(x.status());
  ASSIGN_OR_RETURN(
      const Tensor keys,
      LevelValues(levels, lowering.type(*x).dtype == DType::kString));
  return lowering.Call("cells.find", {x, lowering.Literal(keys)},
                       {{"levels_of", column}});
}

Expr ValuesAt(Lowering& lowering, const Expr& positions,
              const Operand& values) {
  const TensorType type = lowering.type(values);
  const Operand missing = lowering.Literal(
      type.dtype == DType::kString
          ? Tensor::Vector<std::string>({std::string(kMissingString)})
          : Tensor::Vector<double>({std::numeric_limits<double>::quiet_NaN()}));
  const Expr or_missing = lowering.Call("concatenate", {values, missing});
  // fmin skips NaN.
  const Expr indices = lowering.Cast(
      lowering.Call("fmin", {positions, lowering.Integer(type.shape[0])}),
      DType::kInt64);
  return lowering.Call("take", {or_missing, indices}, {{"axis", int64_t{0}}});
}

}  // namespace insitu
