// Passes over a site's rows on one thread, as a worker runs them. The small
// matrix stays in the cache, and the large one streams from memory.
#include <algorithm>
#include <optional>
#include <random>
#include <utility>

#include "benchmark/benchmark.h"
#include "common/base/errors.h"
#include "common/ops/lowering.h"
#include "server/engine/local_values.h"
#include "server/engine/row_pass.h"

namespace insitu {
namespace {

constexpr int64_t kCentres = 10;

Tensor RandomTensor(const Shape& shape) {
  Tensor tensor = Tensor::Allocate(DType::kFloat64, shape).value();
  std::mt19937_64 random(static_cast<uint64_t>(tensor.size()));
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::generate_n(tensor.mutable_data<double>(), tensor.size(),
                  [&] { return uniform(random); });
  return tensor;
}

class OnePartition : public PartitionSource {
 public:
  explicit OnePartition(const Tensor& matrix)
      : partition_(Partition{matrix.dim(0), {matrix}}) {}

  absl::StatusOr<std::optional<Partition>> Next() override {
    return std::exchange(partition_, std::nullopt);
  }

 private:
  std::optional<Partition> partition_;
};

// A site's matrix, a vector of its width, and some centres.
struct PassInputs {
  Operand x;
  Operand w;
  Operand centres;
};
using Reduction = Expr (*)(Lowering&, const PassInputs&);

Expr ColumnSums(Lowering& l, const PassInputs& in) {
  return l.Call("sum", {in.x}, {{"axis", Ints{0}}});
}

Expr Exponentials(Lowering& l, const PassInputs& in) {
  return l.Call("sum", {l.Call("exp", {in.x})}, {{"axis", Ints{0}}});
}

Expr Gradient(Lowering& l, const PassInputs& in) {
  return l.Call("matmul", {l.Call("transpose", {in.x}),
                           l.Call("exp", {l.Call("matmul", {in.x, in.w})})});
}

Expr Gram(Lowering& l, const PassInputs& in) {
  return l.Call("matmul", {l.Call("transpose", {in.x}), in.x});
}

Expr CentredGram(Lowering& l, const PassInputs& in) {
  const Expr centred = l.Call("subtract", {in.x, in.w});
  return l.Call("matmul", {l.Call("transpose", {centred}), centred});
}

Expr ProductWithCentres(Lowering& l, const PassInputs& in) {
  const Expr scores =
      l.Call("matmul", {in.x, l.Call("transpose", {in.centres})});
  return l.Call("sum", {scores}, {{"axis", Ints{0}}});
}

absl::Status TimePasses(benchmark::State& state, Reduction reduction) {
  const int64_t rows = state.range(0);
  const int64_t columns = state.range(1);
  Source source = {"data", {{"site"}}};
  Strings names;
  for (int64_t i = 0; i < columns; ++i) {
    source.sites[0].columns.push_back(
        {names.emplace_back(absl::StrCat(i)), ColumnKind::kFloat});
  }
  Graph graph;
  ASSIGN_OR_RETURN(const ValueId x, graph.AddRead(graph.AddSource(source),
                                                  {ReadForm::kMatrix, names}));
  const PassInputs operands = {
      {x},
      {graph.AddParameter({DType::kFloat64, {columns}})},
      {graph.AddParameter({DType::kFloat64, {kCentres, columns}})}};
  Lowering lowering(graph, nullptr);
  ASSIGN_OR_RETURN(const Operand result, reduction(lowering, operands));
  std::vector<Tensor> locals = BindValues(
      graph, {RandomTensor({columns}), RandomTensor({kCentres, columns})});
  for (const Node& node : graph.nodes()) {
    if (node.row_set != kNone) continue;
    RETURN_IF_ERROR(RunLocalNode(graph, node, locals));
  }
  ASSIGN_OR_RETURN(const RowPass pass, RowPass::Compile(graph, {result.value}));
  const Tensor matrix = RandomTensor({rows, columns});
  while (state.KeepRunning()) {
    OnePartition partition(matrix);
    RETURN_IF_ERROR(
        pass.Run(locals, partition, {.support_threshold = 3}).status());
  }
  state.SetBytesProcessed(state.iterations() * matrix.ByteSize());
  return absl::OkStatus();
}

void Pass(benchmark::State& state, Reduction reduction) {
  const absl::Status status = TimePasses(state, reduction);
  if (!status.ok()) state.SkipWithError(status.ToString());
}

void MatrixSizes(benchmark::Benchmark* cases) {
  cases->ArgNames({"rows", "columns"})
      ->Args({1000, 100})
      ->Args({250'000, 100})
      ->Args({2'500'000, 10})
      ->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(Pass, column_sums, ColumnSums)->Apply(MatrixSizes);
BENCHMARK_CAPTURE(Pass, exponentials, Exponentials)->Apply(MatrixSizes);
BENCHMARK_CAPTURE(Pass, gradient, Gradient)->Apply(MatrixSizes);
BENCHMARK_CAPTURE(Pass, gram, Gram)->Apply(MatrixSizes);
BENCHMARK_CAPTURE(Pass, centred_gram, CentredGram)->Apply(MatrixSizes);
BENCHMARK_CAPTURE(Pass, product, ProductWithCentres)->Apply(MatrixSizes);

}  // namespace
}  // namespace insitu
