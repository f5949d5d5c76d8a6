#include "server/coordinator/planner.h"

#include "common/base/errors.h"
#include "common/program/program_builder.h"
#include "tests/support/matchers.h"

namespace insitu {
namespace {

using Ref = ProgramBuilder::Ref;

class PlannerTest : public testing::Test {
 protected:
  PlannerTest() {
    AddDataset("north", "visits");
    AddDataset("south", "visits");
    AddDataset("south", "labs");
  }

  void AddDataset(const std::string& site, const std::string& name) {
    cluster_.sites[site].registered = true;
    v1::Dataset& dataset = cluster_.sites[site].datasets[name];
    dataset.set_version(site + "/" + name);
    for (const char* column : {"age", "bmi"}) {
      ToProto({column, ColumnKind::kFloat, "double"}, *dataset.add_columns());
    }
  }

  Ref Matrix(const Attributes& source = {{"dataset", "visits"}}) {
    return b_.Call("table.to_array", {b_.Call("table", {}, source)});
  }
  Ref OverRows(std::string_view op, Ref x) {
    return b_.Call(op, {x}, {{"axis", Ints{0}}});
  }
  Ref Above(Ref x, double limit) {
    const Ref first =
        b_.Call("take", {x, b_.Integer(0)}, {{"axis", int64_t{1}}});
    return b_.Call("compress",
                   {x, b_.Call("greater", {first, b_.Float(limit)})});
  }

  absl::StatusOr<Plan> PlanOf(absl::Span<const Ref> outputs,
                              Wanted wanted = Wanted::kResults) {
    const v1::Program program = b_.Build(outputs).value();
    return MakePlan(
        program,
        DecodeConstants(program, [](uint64_t) { return Value(); }).value(),
        cluster_, wanted);
  }
  std::string ErrorOf(Ref output) {
    const absl::Status status = PlanOf({output}).status();
    EXPECT_EQ(status.code(), StatusCode::kInvalidArgument);
    return std::string(status.message());
  }

  ProgramBuilder b_;
  ClusterSnapshot cluster_;
};

TEST_F(PlannerTest, RoundsEqualTheDepthOfDependentReductions) {
  const Ref x = Matrix();
  const Ref mean = OverRows("mean", x);
  const Ref gram = b_.Call("matmul", {b_.Call("transpose", {x}), x});
  const Ref centred = b_.Call("square", {b_.Call("subtract", {x, mean})});
  EXPECT_EQ(PlanOf({b_.Call("exp", {b_.Float(1)})})->round_trips(), 0);
  EXPECT_EQ(PlanOf({mean, gram, OverRows("var", x)})->round_trips(), 1);
  EXPECT_EQ(PlanOf({OverRows("sum", centred), gram})->round_trips(), 2);
}

TEST_F(PlannerTest, ASiteGetsOneStageWithOnlyItsDatasets) {
  const Plan plan = PlanOf({OverRows("sum", Matrix()),
                            OverRows("sum", Matrix({{"dataset", "labs"}}))})
                        .value();
  using testing::Pair;
  const std::vector<PlannedStage>& stages = plan.rounds[0].stages;
  ASSERT_EQ(stages.size(), 2U);
  EXPECT_THAT(
      stages[0].sites,
      ElementsAre(Pair("north", ElementsAre(Pair("visits", "north/visits")))));
  EXPECT_THAT(
      stages[1].sites,
      ElementsAre(Pair("south", ElementsAre(Pair("labs", "south/labs"),
                                            Pair("visits", "south/visits")))));
  EXPECT_EQ(stages[1].outputs.size(), 2U);
}

TEST_F(PlannerTest, UnusedReductionsAreNotAskedFor) {
  const Ref x = Matrix();
  OverRows("max", x);
  const Plan plan = PlanOf({OverRows("sum", x)}).value();
  const v1::Stage& stage = plan.rounds[0].stages.at(0).proto;
  ASSERT_EQ(stage.instructions_size(), 2);
  EXPECT_EQ(stage.instructions(1).op().name(), "sum");
  EXPECT_EQ(stage.instructions(1).type(), v1::FEDERATED);
}

TEST_F(PlannerTest, AValueIsCountedOnceForEachUseSoThatItCanBeFreed) {
  const Ref sums = OverRows("sum", Matrix());
  const Ref twice = b_.Call("add", {sums, sums});
  const Plan plan = PlanOf({b_.Call("negative", {twice})}).value();
  const Node& add = plan.program.graph.nodes()[plan.rounds[1].local_nodes[0]];
  EXPECT_EQ(plan.uses[add.inputs[0]], 2);
  EXPECT_EQ(plan.uses[add.outputs[0]], 1);
}

TEST_F(PlannerTest, FiltersWrittenAlikeMakeOneRowSet) {
  const Ref adults = Above(Matrix(), 18);
  EXPECT_THAT(PlanOf({b_.Call("add", {adults, Above(Matrix(), 18)})}).status(),
              IsOk());
  EXPECT_THAT(ErrorOf(b_.Call("add", {adults, Above(Matrix(), 19)})),
              HasSubstr("different row sets"));
}

TEST_F(PlannerTest, OtherSitesAreOtherRows) {
  const Ref north =
      Matrix({{"dataset", "visits"}, {"sites", Strings{"north"}}});
  EXPECT_THAT(ErrorOf(b_.Call("add", {Matrix(), north})),
              HasSubstr("different row sets"));
}

TEST_F(PlannerTest, TwoRowAxesAreAnError) {
  const Ref x = Matrix();
  EXPECT_THAT(ErrorOf(b_.Call("matmul", {x, b_.Call("transpose", {x})})),
              HasSubstr("every other row"));
}

TEST_F(PlannerTest, ALocalArrayCannotSpanTheRows) {
  const Ref ones = b_.Constant(Tensor::Vector<double>({1, 1, 1}));
  EXPECT_THAT(ErrorOf(b_.Call("matmul", {ones, Matrix()})),
              HasSubstr("never span"));
}

TEST_F(PlannerTest, TheWholeRowAxisIsNeverGathered) {
  EXPECT_THAT(ErrorOf(b_.Call("cumsum", {Matrix()}, {{"axis", int64_t{0}}})),
              HasSubstr("rows stay at their site"));
}

TEST_F(PlannerTest, ASiteThatNeverRegisteredIsNotLeftOutSilently) {
  cluster_.sites["east"];
  const Ref chosen =
      Matrix({{"dataset", "visits"}, {"exclude", Strings{"east"}}});
  EXPECT_THAT(PlanOf({OverRows("sum", chosen)}).status(), IsOk());
  const absl::Status status = PlanOf({OverRows("sum", Matrix())}).status();
  EXPECT_THAT(status, StatusIs(StatusCode::kUnavailable));
  EXPECT_THAT(DetailOf(status).sites, ElementsAre("east"));
}

TEST_F(PlannerTest, AColumnOfDatesAtOneSiteIsNotAddedAsNumbers) {
  cluster_.sites["south"].datasets["visits"].mutable_columns(0)->set_kind(
      v1::COLUMN_KIND_DATE);
  EXPECT_THAT(PlanOf({Matrix()}).status(),
              StatusIs(StatusCode::kFailedPrecondition,
                       HasSubstr("numbers at north but dates at south")));
  b_ = {};
  const Ref table = b_.Call("table", {}, {{"dataset", "visits"}});
  EXPECT_THAT(PlanOf({table}, Wanted::kTypes), IsOk());
}

}  // namespace
}  // namespace insitu
