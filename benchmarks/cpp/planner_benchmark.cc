// Planning a program, and what is left of that once its plan is cached.
#include "benchmark/benchmark.h"
#include "common/program/program_builder.h"
#include "common/program/value_codec.h"
#include "server/coordinator/planner.h"

namespace insitu {
namespace {

ClusterSnapshot ClusterOf(int64_t sites) {
  ClusterSnapshot cluster;
  for (int64_t site = 0; site < sites; ++site) {
    ClusterSnapshot::Site& member = cluster.sites[absl::StrCat("site-", site)];
    member.registered = true;
    for (int column = 0; column < 100; ++column) {
      ToProto({absl::StrCat("x", column), ColumnKind::kFloat, "double"},
              *member.datasets["points"].add_columns());
    }
  }
  return cluster;
}

// Centres a matrix, adds to it so many times, and sums it: two rounds.
v1::Program ChainOf(int64_t additions) {
  ProgramBuilder b;
  const Attributes over_rows = {{"axis", Ints{0}}};
  ProgramBuilder::Ref x =
      b.Call("table.to_array", {b.Call("table", {}, {{"dataset", "points"}})});
  x = b.Call("subtract", {x, b.Call("mean", {x}, over_rows)});
  for (int64_t i = 0; i < additions; ++i) x = b.Call("add", {x, b.Integer(i)});
  return b.Build({b.Call("sum", {x}, over_rows)}).value();
}

Constants InlineConstantsOf(const v1::Program& program) {
  return DecodeConstants(program, [](uint64_t) { return Value(); }).value();
}

void Planning(benchmark::State& state) {
  const v1::Program program = ChainOf(state.range(0));
  const Constants constants = InlineConstantsOf(program);
  const ClusterSnapshot cluster = ClusterOf(state.range(1));
  while (state.KeepRunning()) {
    const absl::Status status = MakePlan(program, constants, cluster).status();
    if (!status.ok()) state.SkipWithError(status.ToString());
  }
}
BENCHMARK(Planning)
    ->ArgNames({"instructions", "sites"})
    ->ArgsProduct({{10, 1000}, {2, 100}})
    ->Unit(benchmark::kMicrosecond);

void KeyOfCachedPlan(benchmark::State& state) {
  const v1::Program program = ChainOf(state.range(0));
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(ProgramKey(program, InlineConstantsOf(program)));
  }
}
BENCHMARK(KeyOfCachedPlan)
    ->ArgName("instructions")
    ->Arg(10)
    ->Arg(1000)
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace insitu
