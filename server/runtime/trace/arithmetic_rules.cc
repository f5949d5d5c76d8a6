// Elementwise ops, reductions, ops along one axis, and products.
#include <algorithm>
#include <string>

#include "server/runtime/trace/einsum.h"
#include "server/runtime/trace/rules.h"

namespace insitu::tracing {
namespace {

Placement Broadcast(const Step& step) {
  if (step.Int("broadcast") != 0 ||
      (step.op() == "PRelu" && step.version() < 7)) {
    return CannotFollow("it broadcasts by the rules of before opset 7");
  }
  const Fact& first = step[step.FirstWithRows()];
  const int from_end = first.rank() - first.rows->axis;
  std::vector<Aligned> aligned;
  aligned.reserve(step.inputs.size());
  int rank = 0;
  for (const Fact* input : step.inputs) {
    if (input == nullptr) return CannotFollow("an input is left out");
    aligned.push_back({input->rank() - from_end, true});
    rank = std::max(rank, input->rank());
  }
  return Keep(step, aligned, {rank - from_end});
}

Placement Reduced(const Step& step, const std::vector<int64_t>& axes) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  if (axes.empty() || std::ranges::count(axes, axis) > 0) {
    return Mixes("it reduces along the row axis");
  }
  int output = axis;
  for (const int64_t reduced : axes) {
    if (reduced < axis && step.Int("keepdims") == 0) --output;
  }
  return Keep(step, {{axis}}, {output});
}

Placement Reduce(const Step& step) {
  ASSIGN_OR_RETURN(const auto axes, KnownAxes(step, 1, step[0].rank()));
  if (axes.empty() && step.Int("noop_with_empty_axes") == 1) {
    return KeepAnyAxis(step);
  }
  return Reduced(step, axes);
}

Placement ArgExtreme(const Step& step) {
  ASSIGN_OR_RETURN(const int axis, AxisAttribute(step, step[0].rank()));
  return Reduced(step, {axis});
}

// For an op that works along `along`, and keeps the rank.
Placement AvoidAxis(const Step& step, std::optional<int> along,
                    std::string_view verb) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  if (!along) return CannotFollow("its axis is not a valid constant");
  if (axis == *along) {
    return Mixes(absl::StrCat("it ", verb, " along the row axis"));
  }
  return KeepAnyAxis(step);
}

Placement NormaliseAlongAxis(const Step& step) {
  ASSIGN_OR_RETURN(const int along, AxisAttribute(step, step[0].rank()));
  // Before opset 13 these take all the axes from `axis` on as one.
  if (step.op() != "LpNormalization" && step.version() < 13 &&
      step[0].rows->axis > along) {
    return Mixes("it normalises along the row axis");
  }
  return AvoidAxis(step, along, "normalises");
}

Placement TopK(const Step& step) {
  return AvoidAxis(step, AxisIn(step.Int("axis"), step[0].rank()), "ranks");
}

std::optional<int> AxisInput(const Step& step, int input) {
  const auto axes = step.Axes(input, step[0].rank());
  if (!axes || axes->size() != 1) return std::nullopt;
  return static_cast<int>(axes->front());
}

Placement Cumulative(const Step& step) {
  return AvoidAxis(step, AxisInput(step, 1), "accumulates");
}

Placement Fourier(const Step& step) {
  const int rank = step[0].rank();
  RETURN_IF_ERROR(AvoidAxis(step, rank - 1, "pairs numbers").status());
  const int64_t fallback = step.version() < 20 ? step.Int("axis") : -2;
  return AvoidAxis(step,
                   step.Has(2) ? AxisInput(step, 2) : AxisIn(fallback, rank),
                   "transforms");
}

Placement StackOfMatrices(const Step& step) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  if (axis >= step[0].rank() - 2) {
    return Mixes("the row axis is an axis of its matrices");
  }
  return KeepAnyAxis(step);
}

Placement Contract(const Step& step, const std::vector<Labels>& inputs,
                   const Labels& output) {
  const int first = step.FirstWithRows();
  if (first >= std::ssize(inputs) ||
      std::ssize(inputs[first]) != step[first].rank()) {
    return CannotFollow("the rows are in none of its factors");
  }
  const char label = inputs[first][step[first].rows->axis];
  if (std::ranges::count(output, label) != 1) {
    return Mixes("it sums along the row axis");
  }
  std::vector<Aligned> aligned;
  for (const Labels& labels : inputs) {
    if (std::ranges::count(labels, label) > 1) {
      return Mixes("it takes a diagonal along the row axis");
    }
    const size_t axis = labels.find(label);
    aligned.push_back(
        {axis == Labels::npos ? -1 : static_cast<int>(axis), true});
  }
  return Keep(step, aligned, {static_cast<int>(output.find(label))});
}

// Also for the quantised forms, whose other inputs are scales and zero points.
Placement MatMul(const Step& step) {
  const bool linear = step.op() == "QLinearMatMul";
  const int right = linear ? 3 : 1;
  for (int i = 1; i < step.input_count(); ++i) {
    if (i == right || !step.Has(i) || ElementCount(*step[i].shape) == 1)
      continue;
    const bool of_right = linear ? i == 4 || i == 5 : i == 3;
    if (!of_right || step[right].rows || step[i].rank() > 1) {
      return CannotFollow("its quantisation may differ from row to row");
    }
  }
  const int a = step[0].rank();
  const int b = step[right].rank();
  std::vector<Labels> inputs(right + 1);
  inputs[0] = BatchLabels(a - 2) + (a > 1 ? "mk" : "k");
  inputs[right] = BatchLabels(b - 2) + (b > 1 ? "kn" : "k");
  return Contract(step, inputs,
                  BatchLabels(std::max(a, b) - 2) + (a > 1 ? "m" : "") +
                      (b > 1 ? "n" : ""));
}

Placement Gemm(const Step& step) {
  const int bias_rank = step.Has(2) ? std::min(step[2].rank(), 2) : 0;
  return Contract(step,
                  {step.Int("transA") != 0 ? "km" : "mk",
                   step.Int("transB") != 0 ? "nk" : "kn",
                   Labels("mn").substr(2 - bias_rank)},
                  "mn");
}

Placement Einsum(const Step& step) {
  const std::optional<Equation> equation = EquationOf(step);
  if (!equation) return CannotFollow("its equation has an unusual form");
  return Contract(step, equation->inputs, equation->output);
}

Placement Quantise(const Step& step) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  const bool blocked = step.Int("block_size") != 0;
  if (!blocked && ElementCount(*step[1].shape) == 1) return KeepAnyAxis(step);
  RETURN_IF_ERROR(AxisAttribute(step, step[0].rank()).status());
  if (AxisIn(step.Int("axis"), step[0].rank()) == axis) {
    return Mixes("its scales run along the row axis");
  }
  if (!blocked) return KeepAnyAxis(step);
  return Keep(step, {{axis}, {axis}, {axis}}, {axis});
}

Placement DynamicQuantise(const Step&) {
  return Mixes("it takes its scale from the range of all the rows");
}

Placement NormaliseStrings(const Step& step) {
  if (!step.Attribute("stopwords").strings().empty()) {
    return Mixes("it drops the rows that are stop words");
  }
  return KeepAnyAxis(step);
}

}  // namespace

void AddArithmeticRules(RuleTable& table) {
  table.Add({"Abs",
             "Acos",
             "Acosh",
             "Asin",
             "Asinh",
             "Atan",
             "Atanh",
             "BitCast",
             "BitwiseNot",
             "Cast",
             "CastLike",
             "Ceil",
             "Celu",
             "Clip",
             "Cos",
             "Cosh",
             "Dropout",
             "Elu",
             "Erf",
             "Exp",
             "Floor",
             "Gelu",
             "HardSigmoid",
             "HardSwish",
             "Identity",
             "IsInf",
             "IsNaN",
             "LeakyRelu",
             "Log",
             "Mish",
             "Neg",
             "Not",
             "Reciprocal",
             "RegexFullMatch",
             "Relu",
             "Round",
             "Selu",
             "Shrink",
             "Sigmoid",
             "Sign",
             "Sin",
             "Sinh",
             "Softplus",
             "Softsign",
             "Sqrt",
             "Swish",
             "Tan",
             "Tanh",
             "ThresholdedRelu"},
            {KeepAnyAxis});
  table.Add({"Add",          "And",
             "BitShift",     "BitwiseAnd",
             "BitwiseOr",    "BitwiseXor",
             "Div",          "Equal",
             "Greater",      "GreaterOrEqual",
             "Less",         "LessOrEqual",
             "Max",          "Mean",
             "Min",          "Mod",
             "Mul",          "Or",
             "PRelu",        "Pow",
             "StringConcat", "Sub",
             "Sum",          "Where",
             "Xor"},
            {Broadcast});
  table.Add(
      {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax",
       "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"},
      {Reduce});
  table.Add({"ArgMax", "ArgMin"}, {ArgExtreme});
  table.Add({"Hardmax", "LogSoftmax", "LpNormalization", "Softmax"},
            {NormaliseAlongAxis});
  table.Add({"TopK"}, {TopK});
  table.Add({"CumProd", "CumSum"}, {Cumulative});
  table.Add({"DFT"}, {Fourier});
  table.Add({"Det", "Trilu"}, {StackOfMatrices});
  table.Add({"MatMul", "MatMulInteger", "QLinearMatMul"}, {MatMul});
  table.Add({"Gemm"}, {Gemm});
  table.Add({"Einsum"}, {Einsum});
  table.Add({"DequantizeLinear", "QuantizeLinear"}, {Quantise});
  table.Add({"DynamicQuantizeLinear"}, {DynamicQuantise});
  table.Add({"StringNormalizer"}, {NormaliseStrings});
  table.Add({"STFT", "TfIdfVectorizer"}, {KeepBatchAxis});
}

}  // namespace insitu::tracing
