#include "server/runtime/trace/trace.h"

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "onnx/defs/parser.h"
#include "server/runtime/trace/determinism.h"
#include "tests/support/matchers.h"

namespace insitu {
namespace {

constexpr int64_t kRows = RowDim(0);

// `nodes`, in ONNX's text, make y from x. They may use the constants below.
onnx::ModelProto ModelOf(std::string_view nodes, int opset = 21) {
  const std::string text = absl::StrCat(
      "<ir_version: 10, opset_import: [\"\": ", opset, ", \"ai.onnx.ml\": 3]>",
      "g (float[5, 5] x) => (float[7] y) <int64[1] i0 = {0}, int64[1] i1 = {1},"
      "int64[1] i2 = {2}, int64[1] i3 = {3}, int64[1] open = {-1},"
      "int64 zero = {0}, int64 one = {1}, bool no = {0}, bool yes = {1},"
      "float[1] single = {1}, float[3] triple = {1, 2, 3},"
      "float[3, 2] w = {1, 2, 3, 4, 5, 6}> {",
      nodes, "}");
  onnx::ModelProto model;
  const auto parsed = onnx::OnnxParser::Parse(model, text.c_str());
  EXPECT_TRUE(parsed.IsOK()) << parsed.ErrorMessage();
  return model;
}

// The type of y, or the refusal.
std::string Outcome(const onnx::ModelProto& model, const Shape& x) {
  const absl::StatusOr<Trace> trace =
      TraceModel(model, {{"x", {DType::kFloat32, x}}});
  if (!trace.ok()) return std::string(trace.status().message());
  return trace->outputs.at(0) ? TypeText(*trace->outputs[0]) : "unknown";
}

std::string Outcome(std::string_view nodes, const Shape& x = {kRows, 3},
                    int opset = 21) {
  return Outcome(ModelOf(nodes, opset), x);
}

// Defines n, a vector that holds the length of x's first axis.
std::string WithCount(std::string_view nodes) {
  return absl::StrCat("s = Shape(x) n = Gather(s, i0) ", nodes);
}

std::string Ints(std::string_view name, const std::vector<int64_t>& values) {
  return absl::StrCat(name, " = Constant<value = int64[", values.size(), "] {",
                      absl::StrJoin(values, ", "), "}>() ");
}

std::string Zeros(std::string_view name, const std::vector<int64_t>& shape) {
  const std::string lengths = absl::StrCat(name, "_shape");
  return absl::StrCat(Ints(lengths, shape), name, " = ConstantOfShape(",
                      lengths, ") ");
}

TEST(TraceTest, FollowsADenseNetworkAndIgnoresDeclaredShapes) {
  EXPECT_EQ(Outcome("h = Gemm(x, w) r = Relu(h) y = Softmax(r)"),
            "float32(rows, 2)");
  EXPECT_EQ(Outcome("y = Gemm<transA = 1, transB = 1>(w, x)"),
            "float32(2, rows)");
  EXPECT_EQ(Outcome("y = ArgMax<axis = 0, keepdims = 0>(x)", {3, kRows}),
            "int64(rows,)");
}

TEST(TraceTest, RefusalNamesTheNodeAndCarriesTheShapeRule) {
  const absl::Status status =
      TraceModel(ModelOf("[sm] y = Softmax<axis = 0>(x)"),
                 {{"x", {DType::kFloat32, {kRows, 3}}}})
          .status();
  EXPECT_EQ(status.message(),
            "node `sm` (Softmax) mixes rows: it normalises along the row axis");
  EXPECT_EQ(DetailOf(status).rule, "shape");
  EXPECT_THAT(Outcome("h = Relu(x) y = ReduceSum(h)"),
              HasSubstr("node 1 (ReduceSum) mixes rows"));
}

TEST(TraceTest, MeasuresTheWidestRow) {
  const auto trace = TraceModel(
      ModelOf(Ints("r", {1, 10}) + "t = Tile(x, r) y = ReduceMax(t, i1)"),
      {{"x", {DType::kFloat32, {kRows, 3}}}});
  ASSERT_THAT(trace, IsOk());
  EXPECT_EQ(trace->row_bytes, 3 * 10 * 4);
}

TEST(TraceTest, ReadsEachOpByItsOpset) {
  const Shape last = {2, 3, kRows};
  EXPECT_EQ(Outcome("y = Softmax<axis = 1>(x)", last, 13),
            "float32(2, 3, rows)");
  EXPECT_THAT(Outcome("y = Softmax<axis = 1>(x)", last, 12),
              HasSubstr("mixes rows"));
  EXPECT_EQ(Outcome("y = ReduceSum<axes = [-1]>(x)", {kRows, 3}, 11),
            "float32(rows, 1)");
  EXPECT_EQ(Outcome("y = Unsqueeze<axes = [-1, 0]>(x)", {kRows}, 9),
            "float32(1, rows, 1)");
  EXPECT_EQ(Outcome("y = ReduceSum<noop_with_empty_axes = 1>(x)"),
            "float32(rows, 3)");
  EXPECT_THAT(
      Outcome("y = Add<broadcast = 1, axis = 0>(x, triple)", {kRows, 3}, 6),
      HasSubstr("before opset 7"));
}

TEST(TraceTest, FollowsRowsThroughMergedAxes) {
  const std::string dense =
      Ints("flat", {-1, 3}) + "f = Reshape(x, flat) h = Gemm(f, w) ";
  EXPECT_EQ(
      Outcome(WithCount(dense +
                        "t = Concat<axis = 0>(n, open, i2) y = Reshape(h, t)"),
              {kRows, 4, 3}),
      "float32(rows, 4, 2)");
  // Time first, as in PyTorch's attention.
  EXPECT_EQ(Outcome(dense + Ints("t", {4, -1, 2}) + "y = Reshape(h, t)",
                    {4, kRows, 3}),
            "float32(4, rows, 2)");
  EXPECT_THAT(Outcome(dense + Ints("t", {-1, 4, 2}) + "y = Reshape(h, t)",
                      {4, kRows, 3}),
              HasSubstr("cuts across the rows"));
  EXPECT_THAT(Outcome("a = Reshape(x, open) t = Transpose(x) b = Reshape(t, "
                      "open) y = Add(a, b)"),
              HasSubstr("lay out their rows differently"));
  EXPECT_THAT(Outcome("y = Reshape(x, open)"),
              HasSubstr("output `y` has 3 entries for each row"));
  EXPECT_EQ(Outcome(Ints("t", {2, -1, 3}) +
                    "c = Concat<axis = 0>(x, x) y = Reshape(c, t)"),
            "float32(2, rows, 3)");
  EXPECT_THAT(Outcome(Ints("t", {-1, 6}) +
                      "c = Concat<axis = 0>(x, x) y = Reshape(c, t)"),
              HasSubstr("cuts across the rows"));
}

TEST(TraceTest, FoldsTheShapesThatExportersCompute) {
  // Keras: through int32, with a product.
  EXPECT_EQ(
      Outcome("s = Shape(x) c = Cast<to = 6>(s) b = Slice(c, i0, i2)"
              "p = ReduceProd(b) l = Cast<to = 7>(p)"
              "t = Concat<axis = 0>(l, i3) f = Reshape(x, t) y = Reshape(f, s)",
              {kRows, 4, 3}),
      "float32(rows, 4, 3)");
  // PyTorch's expand(n, -1).
  EXPECT_EQ(Outcome(WithCount("t = Concat<axis = 0>(n, open) e = Equal(t, open)"
                              "k = Where(e, i1, t) y = Expand(triple, k)")),
            "float32(rows, 3)");
  // PyTorch's interpolate.
  EXPECT_EQ(
      Outcome(
          "a = Shape<end = 2>(x) b = Shape<start = 2>(x) f = Cast<to = 1>(b)"
          "k = Constant<value_float = 1.5>() m = Mul(f, k) d = Floor(m)"
          "c = Cast<to = 7>(d) t = Concat<axis = 0>(a, c)"
          "y = Resize<mode = \"linear\">(x, , , t)",
          {kRows, 3, 5, 4}),
      "float32(rows, 3, 7, 6)");
}

TEST(TraceTest, FollowsConvolutionalAndRecurrentNetworks) {
  EXPECT_EQ(Outcome(Zeros("k", {3, 1, 3, 3}) +
                        "c = Conv(x, k) b = BatchNormalization(c, triple, "
                        "triple, triple, triple)"
                        "p = MaxPool<kernel_shape = [2, 2], strides = [2, "
                        "2]>(b) y = Flatten(p)",
                    {kRows, 1, 10, 10}),
            "float32(rows, 48)");
  const std::string weights = Zeros("k", {1, 8, 3}) + Zeros("r", {1, 8, 2});
  EXPECT_EQ(
      Outcome(WithCount(weights +
                        "t = Transpose<perm = [1, 0, 2]>(x)"
                        "l = Concat<axis = 0>(i1, n, i2) z = ConstantOfShape(l)"
                        "all, h = LSTM<hidden_size = 2>(t, k, r, , , z, z)"
                        "y = Gather(h, zero)"),
              {kRows, 5, 3}),
      "float32(rows, 2)");
  EXPECT_EQ(Outcome(weights + "y = LSTM<hidden_size = 2, layout = 1>(x, k, r)",
                    {kRows, 5, 3}),
            "float32(rows, 5, 1, 2)");
  EXPECT_THAT(
      Outcome(weights + "y = LSTM<hidden_size = 2>(x, k, r)", {kRows, 5, 3}),
      HasSubstr("steps of a sequence"));
}

// Long graphs in these lists run over two lines.
// NOLINTBEGIN(bugprone-suspicious-missing-comma)
TEST(TraceTest, TheRowCountNeverBecomesAValue) {
  for (const char* nodes :
       {"f = Cast<to = 1>(n) y = Div(x, f)",
        "i = Cast<to = 7>(x) y = Add(i, n)", "y = Expand(n, s)",
        "k = Squeeze(n) y = Range(zero, k, one)",
        "k = Sub(n, i1) y = Slice(x, i0, k)",
        "k = Mod(n, i2) y = ReduceSum(x, k)",
        "k = Equal(n, i3) y = Where(k, x, single)",
        "y = Gather<axis = 1>(x, n)",
        "k = Cast<to = 3>(n) l = Cast<to = 7>(k) y = ConstantOfShape(l)",
        // This would wrap around at 65,536 rows.
        "b = Constant<value_ints = [32768]>() m = Mul(n, b) y = Cast<to = "
        "6>(m)"}) {
    EXPECT_THAT(Outcome(WithCount(nodes)),
                HasSubstr("computes with the number of rows"))
        << nodes;
  }
  EXPECT_EQ(Outcome("y = Shape(x)"), "output `y` holds the number of rows");
  EXPECT_EQ(Outcome("y = CastLike(triple, x)"), "output `y` has no row axis");
}

TEST(TraceTest, RefusesWhatMixesOrPicksRows) {
  for (const std::string& nodes : std::vector<std::string>{
           "y = Gather(x, i0)", "y = Slice(x, i1, i3)",
           "y = Slice(x, i0, n, i1)", "y = CumSum(x, zero)",
           "y, i = TopK<axis = 0>(x, i1)", "y = Trilu(x)",
           "y = Gemm<transB = 1>(x, x)", "y = Gemm<transA = 1>(x, x)",
           "y = Einsum<equation = \"ij,kj->ik\">(x, x)",
           "t = Transpose(x) y = MatMul(x, t)",
           "y, a, b = DynamicQuantizeLinear(x)",
           "y = QuantizeLinear<axis = 0>(x, triple)",
           "y = LayerNormalization<axis = 0>(x, triple)",
           "y, m, v = BatchNormalization<training_mode = 1>(x, triple, triple, "
           "triple, triple)",
           "u = Unsqueeze(x, i1) p, y = MaxPool<kernel_shape = [1]>(u)",
           "t = Concat<axis = 0>(n, n) y = ConstantOfShape(t)",
           "i = Cast<to = 7>(x) y = GatherElements<axis = 1>(w, i)",
           "i = Cast<to = 7>(x) y = GatherElements(x, i)",
           Ints("p", {1, 0, -1, 0}) + "y = Pad(x, p)",
           // Neither the length nor the scale changes, but NaN would spread.
           "k = Constant<value_floats = [1.0, 1.0]>() y = Resize<mode = "
           "\"linear\">(x, , k)",
           "v = ReduceSum<keepdims = 0>(x, i1) y = ai.onnx.ml.Normalizer(v)",
           "v = ReduceSum<keepdims = 0>(x, i1) y = "
           "ai.onnx.ml.ArrayFeatureExtractor(v, i0)"}) {
    EXPECT_THAT(Outcome(WithCount(nodes)), HasSubstr("mixes rows")) << nodes;
  }
}

TEST(TraceTest, NoFixedLengthPassesForTheRowCount) {
  // These are the row counts that libonnx is asked about.
  for (const int64_t length : {1009, 1013}) {
    EXPECT_THAT(Outcome(Zeros("k", {length, 3}) + "y = Add(x, k)"),
                HasSubstr("pairs rows by position"));
    EXPECT_THAT(Outcome(Ints("t", {length, 3}) + "y = Reshape(x, t)"),
                HasSubstr("fixes the number of rows"));
  }
  EXPECT_THAT(Outcome(Ints("end", {5000}) + "y = Slice(x, i0, end)"),
              HasSubstr("picks rows by position"));
  EXPECT_EQ(Outcome(Ints("end", {INT64_MAX}) + "y = Slice(x, i0, end)"),
            "float32(rows, 3)");
}

TEST(TraceTest, RefusesWhereOnnxRuntimeDepartsFromOnnx) {
  for (const std::string& nodes : std::vector<std::string>{
           Ints("p", {0, 3, 0, 0}) + "y = Pad<mode = \"reflect\">(x, p)",
           Ints("end", {INT64_MAX}) + "y = Slice(x, open, end, i1, open)",
           "y = ReduceSum<keepdims = 2>(x, i1)",
           "u = Unsqueeze(x, i1) y = MaxPool<kernel_shape = [2], pads = [1, "
           "1], auto_pad = \"VALID\">(u)",
           "u = Unsqueeze(x, i1) y = MaxPool<kernel_shape = [4], strides = "
           "[2]>(u)",
           "y = ai.onnx.ml.SVMRegressor<coefficients = [1.0, 2.0, 3.0, "
           "4.0]>(x)",
           "y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, "
           "nodes_featureids = [-1]>(x)"}) {
    EXPECT_THAT(Outcome(nodes), HasSubstr("ONNX Runtime is unreliable"))
        << nodes;
  }
  EXPECT_THAT(Outcome("k = Reshape(triple, i1) y = Add(x, k)"),
              HasSubstr("the shape of `k`"));
  // libonnx crashes on this one.
  EXPECT_EQ(Outcome("y = Einsum<equation = \"ba...c,a...\">(x, triple)",
                    {kRows, 3, 4}),
            "float32(rows, 4)");
}
// NOLINTEND(bugprone-suspicious-missing-comma)

TEST(TraceTest, RefusesKernelsThatReadBeyondTheRow) {
  const auto unreliable = HasSubstr("ONNX Runtime is unreliable");
  EXPECT_THAT(Outcome("y = STFT(x, one, triple)", {kRows, 8, 2}), unreliable);
  EXPECT_THAT(Outcome(Zeros("m", {1, 3}) + "y = Attention(x, x, x, m)",
                      {kRows, 2, 3, 4}, 23),
              unreliable);
  EXPECT_THAT(Outcome(Zeros("k", {1, 1, 2}) +
                          "y = ConvTranspose<output_padding = [1]>(x, k)",
                      {kRows, 1, 3}),
              unreliable);
  EXPECT_THAT(Outcome(Ints("image", {3, 4}) + Ints("block", {2, 2}) +
                          "y = Col2Im(x, image, block)",
                      {kRows, 4, 1}),
              unreliable);
  EXPECT_THAT(Outcome("i = Cast<to = 7>(x) y = GatherND<batch_dims = 1>(w, i)",
                      {1, kRows, 1}),
              unreliable);
  EXPECT_THAT(Outcome("y = ReverseSequence(x, i0)", {3, 1, kRows}), unreliable);
  EXPECT_THAT(
      Outcome("l, y = ai.onnx.ml.TreeEnsembleClassifier<classlabels_int64s = "
              "[0, 1], post_transform = \"PROBIT\">(x)"),
      unreliable);
}

std::string If(std::string_view condition, std::string_view then_op,
               std::string_view else_op) {
  return absl::StrCat("y = If<then_branch = a() => (float p) { p = ", then_op,
                      "}, else_branch = b() => (float q) { q = ", else_op,
                      "}>(", condition, ")");
}

TEST(TraceTest, FollowsTheBranchesThatCanBeTaken) {
  EXPECT_EQ(Outcome(WithCount("c = Equal(n, i1)" +
                              If("c", "ReduceSum(x)", "Relu(x)"))),
            "float32(rows, 3)");
  const std::string unknown = "e = Exp(single) c = Less(e, single)";
  EXPECT_EQ(Outcome(unknown + If("c", "Neg(x)", "Relu(x)")),
            "float32(rows, 3)");
  EXPECT_THAT(Outcome(unknown + If("c", "Neg(x)", "ReduceSum(x)")),
              testing::StartsWith("node 0 (ReduceSum) mixes rows"));
  EXPECT_THAT(Outcome(unknown + If("c", "Neg(x)", "Transpose(x)")),
              HasSubstr("place the rows differently"));
  EXPECT_THAT(Outcome("c = Less(x, single)" + If("c", "Neg(x)", "Relu(x)")),
              HasSubstr("condition depends on the rows"));
}

TEST(TraceTest, FollowsAScanAcrossAnotherAxis) {
  const std::string scan =
      "last, y = Scan<num_scan_inputs = 1, body = b(float s, float c) => "
      "(float t, float d) { t = Identity(s) d = ReduceSum<keepdims = 0>(s, i1) "
      "}>";
  EXPECT_EQ(Outcome(scan + "(x, w)"), "float32(3, rows)");
  EXPECT_THAT(Outcome(scan + "(w, x)"), HasSubstr("scans along the row axis"));
}

TEST(TraceTest, SeesRowsThatALoopCaptures) {
  auto loop = [](std::string_view captured) {
    return absl::StrCat(
        "k = Loop<body = b(int64 i, bool c, float s) => (bool d, float t) {"
        "d = Identity(c) t = ReduceSum(",
        captured, ")}>(one, yes, single)");
  };
  EXPECT_EQ(Outcome(loop("w") + "y = Relu(x)"), "float32(rows, 3)");
  EXPECT_THAT(Outcome(loop("x") + "y = Relu(x)"),
              HasSubstr("(Loop) cannot be proved"));
  EXPECT_THAT(Outcome(loop("y") + "y = Relu(x)"),
              HasSubstr("`y` is used before"));
  EXPECT_THAT(Outcome(loop("w") + "y = Add(x, k)"),
              HasSubstr("the shape of `k`"));
}

TEST(TraceTest, RefusesWhatIsOpenToTwoReadings) {
  EXPECT_THAT(Outcome("y = Softmax<axis = 1, axis = 0>(x)"),
              HasSubstr("multiple times"));
  EXPECT_THAT(Outcome("i1 = Neg(i0) y = ReduceSum(x, i1)"),
              HasSubstr("`i1` is defined twice"));
  EXPECT_THAT(Outcome("y = com.microsoft.Gelu(x)"),
              HasSubstr("not a standard op"));
  onnx::ModelProto model = ModelOf("y = Relu(x)");
  onnx::OperatorSetIdProto* again = model.add_opset_import();
  again->set_domain("ai.onnx");
  again->set_version(11);
  EXPECT_THAT(Outcome(model, {kRows, 3}), HasSubstr("two versions"));
}

TEST(TraceTest, WithoutRowsItOnlyInfers) {
  EXPECT_EQ(Outcome("y = Softmax<axis = 0>(x)", {4, 3}), "float32(4, 3)");
  EXPECT_EQ(Outcome("y = RandomNormalLike(x)", {4, 3}), "float32(4, 3)");
  EXPECT_EQ(Outcome("y = NonZero(x)", {4, 3}), "int64(2, ?)");
  EXPECT_EQ(Outcome("y = com.microsoft.Gelu(x)", {4, 3}), "unknown");
  EXPECT_EQ(Outcome("y = SequenceConstruct(x)", {4, 3}), "unknown");
}

TEST(DeterminismTest, FindsRandomOpsAtAnyDepth) {
  const auto random =
      StatusIs(StatusCode::kInvalidArgument, HasSubstr("random numbers"));
  EXPECT_THAT(CheckDeterministic(ModelOf("y = Dropout(x, , no)")), IsOk());
  EXPECT_THAT(CheckDeterministic(ModelOf("y = Dropout(x, , yes)")), random);
  EXPECT_THAT(CheckDeterministic(ModelOf("t = Not(no) y = Dropout(x, , t)")),
              random);
  EXPECT_THAT(CheckDeterministic(ModelOf(If("no", "Bernoulli(x)", "Relu(x)"))),
              random);
  EXPECT_THAT(Outcome("[noise] k = RandomNormal<shape = [3]>() y = Add(x, k)"),
              HasSubstr("node `noise` (RandomNormal) draws random numbers"));
}

}  // namespace
}  // namespace insitu
