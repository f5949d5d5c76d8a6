// Profiles of real sites, whose replies the tests rewrite on the way.
#include <limits>
#include <list>

#include "absl/time/clock.h"
#include "common/program/program_builder.h"
#include "server/coordinator/profile/job_profiler.h"
#include "server/coordinator/profile/wording.h"
#include "server/coordinator/scheduler.h"
#include "server/worker/profile_gate.h"
#include "tests/support/matchers.h"
#include "tests/support/piped_site.h"
#include "tests/support/scratch_folder.h"

namespace insitu {
namespace {

// The profile of a sum at the sites `a` and `b`, once `edit` has had a's reply.
v1::Profile ProfileOfSum(const std::function<void(v1::StageResult&)>& edit) {
  const ScratchFolder folder;
  Membership membership{{"a", "b"}};
  std::list<PipedSite> sites;
  for (const std::string name : {"a", "b"}) {
    WorkerConfig config = {
        .name = name, .cache_bytes = 1 << 20, .state = folder.path() / name};
    config.datasets["t"] = {{folder.Write(name + ".csv", "x\n1.5\n2.5\n")},
                            {.mode = Policy::Mode::kPublic}};
    sites.emplace_back(membership, config, [&, name](v1::LinkMessage& message) {
      if (name == "a" && message.has_stage_result()) {
        edit(*message.mutable_stage_result());
      }
      return true;
    });
  }
  ProgramBuilder b;
  const auto x =
      b.Call("table.column", {b.Call("table", {}, {{"dataset", "t"}})},
             {{"name", "x"}});
  const v1::Program program = b.Build({b.Call("sum", {x})}).value();
  absl::Clock& clock = absl::Clock::GetRealClock();
  const StopToken stop(absl::Now() + absl::Minutes(2));
  JobProfiler profiler(clock);
  JobContext context = {membership, clock, stop, "s", 1, absl::Minutes(1)};
  context.profiler = &profiler;
  v1::RunReport report;
  Scheduler()
      .Run(program,
           DecodeConstants(program, [](uint64_t) { return Value(); }).value(),
           context, report)
      .value();
  return std::move(profiler).Finish();
}

TEST(ProfileTest, ShowsAnInstructionAsGpuOnlyWhereItRanThere) {
  const v1::Profile profile = ProfileOfSum([](v1::StageResult& result) {
    result.mutable_gpu()->add_instructions(1);
    result.mutable_gpu()->add_instructions(1000);
  });
  EXPECT_EQ(profile.stages(1).steps(0).type(), v1::FEDERATED);
  EXPECT_EQ(profile.stages(1).steps(1).type(), v1::GPU);
  EXPECT_EQ(profile.stages(2).steps(1).type(), v1::FEDERATED);
  EXPECT_THAT(profile.dot(), testing::HasSubstr("GPU at a,"));
  EXPECT_THAT(profile.text(), testing::ContainsRegex("a +GPU +%[0-9]+ = sum"));
}

TEST(ProfileTest, AnOlderWorkerGivesRowsButNoTimes) {
  const v1::Profile profile =
      ProfileOfSum([](v1::StageResult& result) { result.clear_costs(); });
  EXPECT_FALSE(profile.stages(1).steps(0).has_time_ns());
  EXPECT_EQ(profile.stages(1).steps(0).rows(), 2);
}

TEST(ProfileTest, ImpossibleCostsAreBounded) {
  const v1::Profile profile = ProfileOfSum([](v1::StageResult& result) {
    for (v1::StageCosts::Cost& cost :
         *result.mutable_costs()->mutable_costs()) {
      cost.set_time_ns(std::numeric_limits<int64_t>::max());
      cost.set_rows(std::numeric_limits<int64_t>::max());
    }
    result.mutable_costs()->add_costs()->set_instruction(1000);
  });
  EXPECT_EQ(profile.stages(1).steps_size(), 2);
  EXPECT_EQ(profile.stages(1).steps(0).bytes(), kLargestFigure);
  EXPECT_EQ(profile.lines(0).time_ns(), kLargestFigure);
}

TEST(ProfileTest, CoarseTimesRoundDownToPowersOfTwoOfMilliseconds) {
  EXPECT_EQ(CoarseTime(999'999), 0);
  EXPECT_EQ(CoarseTime(1'999'999), 1'000'000);
  EXPECT_EQ(CoarseTime(4'000'000), 4'000'000);
  EXPECT_EQ(CoarseTime(7'999'999), 4'000'000);
}

TEST(ProfileTest, LegibleTextIsWholeCharactersOnOneLine) {
  EXPECT_EQ(LegibleText("a\n\xFFö", 10), "a\\x0a\\xffö");
  EXPECT_EQ(LegibleText("öööööö", 6), "ö...ö");
}

}  // namespace
}  // namespace insitu
