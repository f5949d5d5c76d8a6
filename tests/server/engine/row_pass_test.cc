// The axis rules' promise: for any program and any split, sharded = blocked =
// unsharded. The Python tests tie the unsharded kernels to NumPy.
#include "server/engine/row_pass.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/lowering.h"
#include "server/engine/kernel.h"
#include "server/engine/local_values.h"
#include "tests/support/matchers.h"

namespace insitu {
namespace {

constexpr int64_t kColumns = 3;

// Serves a matrix in partitions of a given length.
class MatrixSource : public PartitionSource {
 public:
  MatrixSource(Tensor matrix, int64_t partition_rows)
      : matrix_(std::move(matrix)), partition_rows_(partition_rows) {}

  absl::StatusOr<std::optional<Partition>> Next() override {
    const int64_t rows = std::min(partition_rows_, matrix_.dim(0) - next_);
    if (rows == 0) return std::nullopt;
    next_ += rows;
    return Partition{rows, {matrix_.Sliced(0, next_ - rows, rows)}};
  }

 private:
  const Tensor matrix_;
  const int64_t partition_rows_;
  int64_t next_ = 0;
};

Operand ReadMatrix(Graph& graph) {
  const Strings names = {"a", "b", "c"};
  Source source = {"data", {{"site"}}};
  for (const std::string& name : names) {
    source.sites[0].columns.push_back({name, ColumnKind::kFloat});
  }
  return {graph.AddRead(graph.AddSource(source), {ReadForm::kMatrix, names})
              .value()};
}

struct Split {
  std::vector<int64_t> site_ends;
  int64_t partition_rows = 0;
  int64_t block_rows = 0;
  ThreadPool* pool = nullptr;
};

// One pass at each site for one value, with the parts then put together.
absl::StatusOr<Tensors> Pool(const Graph& graph, ValueId value,
                             absl::Span<const Tensor> locals,
                             const Tensor& data, const Split& split) {
  ASSIGN_OR_RETURN(const RowPass pass,
                   RowPass::Compile(graph, {value}, split.block_rows));
  std::unique_ptr<Combiner> total;
  std::vector<Tensor> blocks;
  int64_t start = 0;
  for (int64_t end : split.site_ends) {
    MatrixSource source(data.Sliced(0, start, end - start),
                        split.partition_rows);
    start = end;
    ASSIGN_OR_RETURN(auto outputs, pass.Run(locals, source, {3, split.pool}));
    std::ranges::move(outputs[0].blocks, std::back_inserter(blocks));
    if (outputs[0].combiner == nullptr) continue;
    if (total == nullptr) {
      ASSIGN_OR_RETURN(total, MakeCombiner(graph, graph.ProducerOf(value)));
    }
    ASSIGN_OR_RETURN(const Tensors state, outputs[0].combiner->TakeState());
    RETURN_IF_ERROR(total->Merge(state));
  }
  if (total != nullptr) return total->Finalize();
  return OneOutput(JoinRows(graph.type(value), blocks));
}

// Every value of the graph. Sharded ones are gathered.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Graph& graph,
                                             const Tensor& data,
                                             const Split& split = {}) {
  std::vector<Tensor> values = BindValues(graph, {data});
  for (const Node& node : graph.nodes()) {
    if (node.row_set == kNone) {
      RETURN_IF_ERROR(RunLocalNode(graph, node, values));
      continue;
    }
    ASSIGN_OR_RETURN(const Tensors pooled,
                     Pool(graph, node.outputs[0], values, data, split));
    for (size_t i = 0; i < pooled.size(); ++i)
      values[node.outputs[i]] = pooled[i];
  }
  return values;
}

// Applies the same random calls to a sharded matrix and to a local one.
class RandomProgram {
 public:
  RandomProgram(std::mt19937& random, int64_t rows) : random_(random) {
    pairs_.push_back(
        {ReadMatrix(sharded_),
         {whole_.AddParameter({DType::kFloat64, {rows, kColumns}})}});
    while (pairs_.size() < 14) TryCall();
  }

  const Graph& sharded() const { return sharded_; }
  const Graph& whole() const { return whole_; }
  const std::vector<std::pair<Operand, Operand>>& pairs() const {
    return pairs_;
  }

 private:
  int64_t Below(size_t bound) {
    return static_cast<int64_t>(random_() % bound);
  }

  std::pair<std::string_view, Attributes> DrawCall() {
    const int64_t axis = Below(5) - 2;
    const Attributes along = {{"axis", axis}};
    Attributes over = {{"keepdims", Below(3) == 0}};
    if (Below(3) > 0) over.Set("axis", Ints{axis});
    const std::vector<std::pair<std::string_view, Attributes>> calls = {
        {"add", {}},
        {"multiply", {}},
        {"maximum", {}},
        {"less", {}},
        {"where", {}},
        {"negative", {}},
        {"matmul", {}},
        {"matmul", {}},
        {"outer", {}},
        {"transpose", {}},
        {"transpose", {}},
        {"sum", over},
        {"nansum", over},
        {"min", over},
        {"nanmax", over},
        {"argmax", over},
        {"argmin", over},
        {"any", over},
        {"all", over},
        {"stack", along},
        {"concatenate", along},
        {"sort", along},
        {"argsort", along},
        {"cumsum", along},
        {"size", {}},
        {"squeeze", {}},
        {"expand_dims", {{"axis", Ints{axis}}}},
        {"reshape", {{"shape", Ints{Below(2) + 1, -1, Below(3) + 1}}}},
        {"slice",
         {{"axis", axis}, {"start", Below(2)}, {"step", 2 * Below(2) - 1}}},
        {"astype", {{"dtype", DType::kInt64}}}};
    return calls[Below(calls.size())];
  }

  void TryCall() {
    const auto [name, attributes] = DrawCall();
    const OpDef& op = *FindOp(name).value();
    Operands sharded;
    Operands whole;
    while (sharded.size() < (op.variadic_inputs ? 2 : op.inputs.size())) {
      const auto& [first, second] = pairs_[Below(pairs_.size())];
      sharded.push_back(first);
      whole.push_back(second);
    }
    const auto first =
        Lowering(sharded_, nullptr).Apply(op, sharded, attributes);
    if (!first.ok()) {
      EXPECT_EQ(first.status().code(), StatusCode::kInvalidArgument)
          << first.status();
      return;
    }
    const auto second = Lowering(whole_, nullptr).Apply(op, whole, attributes);
    ASSERT_THAT(second, IsOk()) << name;
    pairs_.emplace_back((*first)[0], (*second)[0]);
  }

  std::mt19937& random_;
  Graph sharded_;
  Graph whole_;
  std::vector<std::pair<Operand, Operand>> pairs_;
};

// Whole numbers this small add up exactly, in any order.
Tensor SmallIntegers(std::mt19937& random, int64_t rows, bool with_nan) {
  std::vector<double> cells(rows * kColumns);
  for (double& cell : cells) {
    cell = with_nan && random() % 20 == 0 ? NAN : std::fmod(random(), 5) - 2;
  }
  return Tensor::Of<double>({rows, kColumns}, cells);
}

void ExpectEqual(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(actual.shape(), expected.shape());
  if (expected.dtype() != DType::kFloat64) {
    EXPECT_TRUE(actual.Contiguous()->SameBits(*expected.Contiguous()));
    return;
  }
  EXPECT_THAT(ElementsOf<double>(actual),
              testing::Pointwise(testing::NanSensitiveDoubleEq(),
                                 ElementsOf<double>(expected)));
}

TEST(RowPass, ShardedEqualsBlockedEqualsUnsharded) {
  ThreadPool pool(2, 64);
  std::set<std::string_view> reductions;
  for (int seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto rows = static_cast<int64_t>(7 + random() % 20);
    const Tensor data = SmallIntegers(random, rows, seed % 3 == 0);
    const RandomProgram program(random, rows);
    // An empty site, a site of one row, and two uneven ones.
    const auto cut = static_cast<int64_t>(1 + random() % rows);
    const Split split = {{0, 1, cut, rows},
                         static_cast<int64_t>(1 + random() % 9),
                         static_cast<int64_t>(1 + random() % 5),
                         seed % 2 == 0 ? &pool : nullptr};
    const auto expected = Evaluate(program.whole(), data);
    const auto actual = Evaluate(program.sharded(), data, split);
    ASSERT_EQ(actual.status().code(), expected.status().code())
        << actual.status();
    if (!expected.ok()) continue;
    for (const auto& [sharded, whole] : program.pairs()) {
      ExpectEqual((*actual)[sharded.value], (*expected)[whole.value]);
    }
    for (const Node& node : program.sharded().nodes()) {
      if (node.ReducesRows()) reductions.insert(node.op->name);
    }
  }
  EXPECT_THAT(reductions, ElementsAre("any", "argmax", "argmin", "matmul",
                                      "max", "min", "size", "sum"));
}

// The outputs of the statistical ops that follow from `x`, a matrix of whole
// numbers from -2 to 2. Cox's sums depend on the sites, so they are apart.
Operands StatisticsOf(Graph& graph, const Operand& x, bool of_one_site) {
  Lowering lowering(graph, nullptr);
  Operands all;
  auto add = [&](std::string_view op, const Operands& inputs,
                 const Attributes& attributes = {}) {
    const Operands outputs = lowering.EmitAll(op, inputs, attributes).value();
    const bool has_rows = !graph.ProducerOf(outputs[0].value).op->disclosure;
    all.insert(all.end(), outputs.begin(),
               has_rows ? outputs.begin() + 1 : outputs.end());
    return outputs[0];
  };
  auto column = [&](int64_t i) {
    return *lowering.Call("take", {x, lowering.Integer(i)},
                          {{"axis", int64_t{1}}});
  };
  auto literal = [&](const Shape& shape, const std::vector<double>& values) {
    return lowering.Literal(Tensor::Of<double>(shape, values));
  };
  const Operand time = *lowering.Call("absolute", {column(0)});
  const Operand event =
      *lowering.Call("sign", {lowering.Call("absolute", {column(1)})});
  if (of_one_site) {
    add("survival.cox", {x, column(2), time, event});
    return all;
  }
  const Operand gaps = *lowering.Call("sqrt", {x});
  const Operand edges = literal({4}, {-1, 0, 1.5, 9});
  const Attributes cells = {{"cells", int64_t{10}}};
  const Operand centres = literal({3, 3}, {1, 1, 0, -1, 0, 2, 0, -2, -1});
  for (const Operand& cell : {add("cells.bin", {column(0), edges}),
                              add("cells.find", {column(1), edges}),
                              add("clusters.nearest", {x, centres})}) {
    add("cells.count", {cell}, cells);
    add("cells.sum", {cell, x}, cells);
    add("cells.moments", {cell, gaps}, cells);
    add("group_moments", {cell, event, *lowering.Call("sqrt", {column(2)})},
        {{"key_count", int64_t{2}}});
  }
  add("survival.count", {add("survival.cells", {time, event, edges})}, cells);
  add("quantile.count", {gaps, literal({3, 2}, {0, 1, 1, 1.2, -1, 5})});
  add("linalg.triangle", {x});
  add("linalg.extended_product",
      {x, add("linalg.residual", {x, literal({3}, {1, 2, 3}), time})});
  add("linalg.scaled_gram",
      {x, add("glm.working", {event, column(2)}, {{"family", "binomial"}})},
      {{"intercept", true}});
  add("glm.saturated", {time, event}, {{"family", "poisson"}});
  return all;
}

TEST(RowPass, StatisticsDoNotDependOnTheSplit) {
  ThreadPool pool(2, 64);
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto rows = static_cast<int64_t>(12 + random() % 60);
    const Tensor data = SmallIntegers(random, rows, /*with_nan=*/false);
    const bool of_one_site = seed % 3 == 0;
    Graph sharded;
    Graph whole;
    const Operands parts =
        StatisticsOf(sharded, ReadMatrix(sharded), of_one_site);
    const Operands wholes = StatisticsOf(
        whole, {whole.AddParameter({DType::kFloat64, {rows, kColumns}})},
        of_one_site);
    const auto cut = static_cast<int64_t>(1 + random() % rows);
    const Split split = {
        {0, of_one_site ? 0 : 1, of_one_site ? rows : cut, rows},
        static_cast<int64_t>(1 + random() % 19),
        static_cast<int64_t>(1 + random() % 12),
        seed % 2 == 0 ? &pool : nullptr};
    const std::vector<Tensor> expected = Evaluate(whole, data).value();
    const std::vector<Tensor> actual = Evaluate(sharded, data, split).value();
    for (size_t i = 0; i < parts.size(); ++i) {
      SCOPED_TRACE(sharded.ProducerOf(parts[i].value).op->name);
      const Tensor& found = actual[parts[i].value];
      const Tensor& wanted = expected[wholes[i].value];
      if (wanted.dtype() != DType::kFloat64) {
        ExpectEqual(found, wanted);
        continue;
      }
      EXPECT_THAT(ElementsOf<double>(found),
                  testing::Pointwise(testing::NanSensitiveDoubleNear(1e-11),
                                     ElementsOf<double>(wanted)));
    }
  }
}

TEST(Groups, CountAgainstTheLimitOnMemory) {
  constexpr int64_t kGroups = 1000;
  constexpr int64_t kAddends = 100;
  std::vector<double> keys(kGroups);
  std::iota(keys.begin(), keys.end(), 0);
  const std::vector<Tensor> inputs(1 + kAddends, Tensor::Vector<double>(keys));
  const TensorTypes types(inputs.size(), {DType::kFloat64, {kGroups}});
  const Attributes attributes = {{"key_count", int64_t{1}}};
  auto combiner = FindKernel(*FindOp("group_moments").value())
                      ->combiner({attributes, types}, {})
                      .value();
  const int64_t spare = Tensor::SpareBytes();
  ASSERT_THAT(combiner->Accumulate(inputs), IsOk());
  // Each addend has at least a sum, a count, a mean and deviations.
  EXPECT_GT(spare - Tensor::SpareBytes(), kGroups * kAddends * 4 * 8);
  combiner.reset();
  EXPECT_EQ(Tensor::SpareBytes(), spare);
}

TEST(RowPass, ThreadsDoNotChangeTheBits) {
  constexpr int64_t kRows = 5000;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<double> cells(kRows * kColumns);
  std::ranges::generate(cells,
                        [&] { return std::normal_distribution()(random); });
  const Tensor data = Tensor::Of<double>({kRows, kColumns}, cells);
  Graph graph;
  Lowering lowering(graph, nullptr);
  const Operand x = ReadMatrix(graph);
  const std::vector<Expr> results = {
      lowering.Call("matmul", {lowering.Call("transpose", {x}), x}),
      lowering.Call("var", {x}, {{"axis", Ints{0}}})};
  ThreadPool pool(4, 64);
  const auto alone = Evaluate(graph, data, {{kRows}, 64, 16}).value();
  const auto parallel = Evaluate(graph, data, {{kRows}, 64, 16, &pool}).value();
  for (const Expr& result : results) {
    EXPECT_TRUE(parallel[result->value].SameBits(alone[result->value]));
  }
}

TEST(RowPass, StopsWhenCancelled) {
  Graph graph;
  const ValueId x = ReadMatrix(graph).value;
  MatrixSource source(Tensor::Zeros(DType::kFloat64, {100, kColumns}).value(),
                      10);
  ThreadPool pool(2, 64);
  StopToken stop;
  stop.Cancel();
  EXPECT_THAT(RowPass::Compile(graph, {x})
                  ->Run(BindValues(graph, {}), source, {0, &pool, &stop})
                  .status(),
              StatusIs(StatusCode::kCancelled));
}

TEST(Catalogue, PrimitivesAndKernelsMatch) {
  for (const OpDef& op : Catalogue()) {
    const Kernel* kernel = FindKernel(op);
    // Graph::AddGather types its node, so that no stage can hold one.
    ASSERT_EQ(kernel != nullptr, op.infer != nullptr || &op == &GatherOp())
        << op.name;
    EXPECT_EQ(kernel != nullptr && kernel->combiner != nullptr,
              op.disclosure != nullptr)
        << op.name;
  }
}

}  // namespace
}  // namespace insitu
