// ND4J's ops that make an array from numbers.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "common/ops/shape_rules.h"
#include "server/catalogue/mappings/nd4j_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu::nd4j {
namespace {

constexpr DType kDefaultFloat = DType::kFloat32;

double RealOf(const Call& c, std::string_view key, double fallback) {
  const auto* integer = c.Find<int64_t>(key);
  return integer != nullptr ? static_cast<double>(*integer)
                            : c.Get(key, fallback);
}

// The descriptor calls the one integer `dtype`, but ND4J's kernel fills with it
// if there is no other value. So by position it is either.
absl::Status SettleFillInteger(Call& c) {
  const auto* integer = c.Find<int64_t>("integer");
  if (integer == nullptr) return absl::OkStatus();
  const bool has_value = !c.in.empty() || c.values.contains("value");
  return DecodeConstant(has_value ? kDType : Slot{"value", Kind::kNumber},
                        c.lowering.Integer(*integer), c);
}

Expr Fill(Call& c) {
  RETURN_IF_ERROR(SettleFillInteger(c));
  ASSIGN_OR_RETURN(const auto shape, c.Require<Ints>("shape"));
  const std::optional<Operand> value =
      c.in.empty() ? c.Number("value") : c.in[0];
  if (!value) return PlanError("needs `value`");
  DType dtype = c.lowering.type(*value).dtype;
  if (c.in.empty()) dtype = IsFloat(dtype) ? kDefaultFloat : DType::kInt32;
  const Expr scalar =
      c.lowering.Cast(c.lowering.Reshape(*value, {}), c.TakeDType(dtype));
  return c.Op("broadcast_to", {scalar}, {{"shape", shape}});
}

// By position, the lengths may follow an order, which changes no element.
Expr Eye(Call& c) {
  ASSIGN_OR_RETURN(const auto first, c.Require<int64_t>("numRows"));
  Ints lengths = {first, c.Get("numCols", first)};
  const auto batch = c.Get<Ints>("batchDimension");
  lengths.insert(lengths.end(), batch.begin(), batch.end());
  if ((first == kRowMajor || first == kColumnMajor) &&
      c.unnamed.contains("numRows")) {
    lengths.erase(lengths.begin());
    if (lengths.size() == 1) lengths.push_back(lengths[0]);
  }
  const Expr rows =
      c.Op("expand_dims", {recipes::Arange(c.lowering, lengths[0])},
           {{"axis", Ints{1}}});
  const Expr is_diagonal =
      c.Op("equal", {rows, recipes::Arange(c.lowering, lengths[1])});
  std::rotate(lengths.begin(), lengths.begin() + 2, lengths.end());
  return c.Op("broadcast_to",
              {c.lowering.Cast(is_diagonal, c.TakeDType(kDefaultFloat))},
              {{"shape", lengths}});
}

// The number of steps, or a negative one if they lead away from the end.
double StepsOfRange(const Call& c, bool is_whole) {
  if (!is_whole) {
    const double steps =
        (RealOf(c, "to", 0) - RealOf(c, "from", 0)) / RealOf(c, "step", 1);
    return steps < 0 ? steps : std::ceil(steps);
  }
  const __int128_t span =
      __int128_t{c.Get<int64_t>("to")} - c.Get<int64_t>("from");
  const auto step = c.Get<int64_t>("step", 1);
  if (span != 0 && (span < 0) != (step < 0)) return -1;
  const __int128_t steps = span / step + (span % step != 0 ? 1 : 0);
  return static_cast<double>(steps);
}

Expr Range(Call& c) {
  // One bound alone is the end.
  if (!c.values.contains("to") && c.unnamed.contains("from")) {
    c.values.emplace("to", c.values.extract("from").mapped());
  }
  const std::optional<Operand> end = c.Number("to");
  if (!end) return PlanError("needs `to`");
  if (RealOf(c, "step", 1) == 0) return PlanError("`step` cannot be zero");
  // A larger uint64 arrives as this.
  for (const char* name : {"from", "to", "step"}) {
    if (c.Get<int64_t>(name) == std::numeric_limits<int64_t>::max())
      return PlanError("`", name, "` must be less than 2^63 - 1");
  }
  const bool is_whole = !c.Find<double>("from") && !c.Find<double>("to") &&
                        !c.Find<double>("step");
  const double steps = StepsOfRange(c, is_whole);
  if (steps < 0) return PlanError("`step` leads away from `to`");
  if (!(steps <= static_cast<double>(kMaxElements)))
    return PlanError("the range must be finite, with at most 2^44 elements");

  const bool fits_int32 = std::in_range<int32_t>(c.Get<int64_t>("from")) &&
                          std::in_range<int32_t>(c.Get<int64_t>("to"));
  DType dtype = fits_int32 ? DType::kInt32 : DType::kInt64;
  if (!is_whole) dtype = kDefaultFloat;
  if (c.first_input_type && (is_whole || IsFloat(*c.first_input_type)))
    dtype = *c.first_input_type;
  const Expr offsets = c.Op(
      "multiply", {recipes::Arange(c.lowering, static_cast<int64_t>(steps)),
                   c.Number("step").value_or(c.lowering.Integer(1))});
  ASSIGN_OR_RETURN(
      Operand range,
      c.Op("add", {offsets, c.Number("from").value_or(c.lowering.Integer(0))}));
  // An integer that does not fit the type is then an error.
  range.weak = true;
  return c.lowering.Cast(range, c.TakeDType(dtype));
}

// Whether the type holds everything from `low` up to `high`.
bool Holds(DType dtype, double low, double high) {
  if (IsFloat(dtype))
    return std::max(-low, high) <= recipes::LargestFinite(dtype);
  const double end = std::ldexp(1, BitsOf(dtype) - (IsSigned(dtype) ? 1 : 0));
  return low >= (IsSigned(dtype) ? -end : 0) && high <= end;
}

Expr RandomUniform(Call& c) {
  ASSIGN_OR_RETURN(const auto shape, c.Require<Ints>("shape"));
  const DType dtype = c.TakeDType(kDefaultFloat);
  if (!IsFloat(dtype) && !IsInteger(dtype)) return CheckDType(dtype, {});
  double low = RealOf(c, "min", 0);
  double high = RealOf(c, "max", 1);
  if (IsInteger(dtype)) {
    low = std::ceil(low);
    high = std::ceil(high);
  }
  if (!(low < high) || !std::isfinite(high - low))
    return PlanError("`min` must be below `max`, and both must be finite");
  if (!Holds(dtype, low, high))
    return PlanError("`min` or `max` is out of bounds for ", dtype);
  Attributes attributes = {{"shape", shape}};
  if (const auto seed = c.Get<int64_t>("seed"); seed != 0) {
    attributes.Set("seed", seed);
  } else {
    attributes.Set("draw", int64_t{std::ssize(c.lowering.graph().nodes())});
  }
  const Operand lowest = c.lowering.Float(low);
  Expr drawn = c.Op("add", {c.Op("multiply", {c.Op("uniform", {}, attributes),
                                              c.lowering.Float(high - low)}),
                            lowest});
  if (IsInteger(dtype)) drawn = c.Op("floor", {drawn});
  drawn = c.lowering.Cast(drawn, dtype);
  // Rounding can reach `max`, which is excluded.
  return c.Op("where", {c.Op("less", {drawn, c.lowering.Float(high)}), drawn,
                        c.lowering.Cast(lowest, dtype)});
}

}  // namespace

void DeclareCreation(Ops& ops) {
  const Slot shape = {"shape", Kind::kList};
  ops.push_back({.name = "fill",
                 .inputs = {shape, {"outputs", Kind::kScalar, "value"}},
                 .integers = {{"dtype", Kind::kInteger, "integer"}},
                 .doubles = {{"value", Kind::kNumber}},
                 .required_inputs = 0,
                 .lower = Fill});
  const Slot rows = {"numRows", Kind::kInteger};
  const Slot columns = {"numCols", Kind::kInteger};
  const Slot batch = {"batchDimension", Kind::kList};
  ops.push_back({.name = "eye",
                 .inputs = {rows, columns, Unlisted(batch)},
                 .integers = {rows, columns, batch, kDataType},
                 .doubles = {kDataType},
                 .required_inputs = 0,
                 .lower = Eye});
  const Slots bounds = {
      {"from", Kind::kNumber}, {"to", Kind::kNumber}, {"step", Kind::kNumber}};
  ops.push_back({.name = "range",
                 .inputs = bounds,
                 .integers = bounds,
                 .doubles = bounds,
                 .required_inputs = 0,
                 .lower = Range});
  const Slot low = {"min", Kind::kNumber};
  const Slot high = {"max", Kind::kNumber};
  ops.push_back({.name = "randomuniform",
                 .inputs = {shape, low, high},
                 .integers = {kDType, {"seed", Kind::kInteger}},
                 .doubles = {low, high},
                 .types = {kDataType},
                 .required_inputs = 0,
                 .lower = RandomUniform});
}

}  // namespace insitu::nd4j
