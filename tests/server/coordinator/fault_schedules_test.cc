// The scheduler and real sites under seeded faults, in simulated time.
#include <bit>
#include <iostream>

#include "absl/log/globals.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/net/back_off.h"
#include "common/program/program_builder.h"
#include "server/coordinator/scheduler.h"
#include "tests/server/coordinator/faulty_network.h"
#include "tests/support/consortium.h"
#include "tests/support/matchers.h"
#include "tests/support/scratch_folder.h"

namespace insitu {
namespace {

constexpr int kSchedulesPerMode = 500;
constexpr int kRounds = 3;
constexpr absl::Duration kJobTimeout = absl::Seconds(90);

std::map<std::string, std::vector<double>> CellsBySite() {
  return {{"a", {0.1, 7.3}}, {"b", {-2.9, 1e-3, 55.7}}, {"c", {13.13}}};
}

// Each round needs the last, and all use one constant that the sites keep.
v1::Program ChainOfMeans(double start) {
  ProgramBuilder b;
  const auto x =
      b.Call("table.column", {b.Call("table", {}, {{"dataset", "t"}})},
             {{"name", "x"}});
  const auto weights =
      b.Constant(Tensor::Vector<double>(std::vector<double>(600, 0.7)));
  auto total = b.Float(start);
  for (int round = 0; round < kRounds; ++round) {
    total =
        b.Call("mean", {b.Call("outer", {b.Call("add", {x, total}), weights})});
  }
  return b.Build({total}).value();
}

double ChainOfMeansByHand(double total) {
  double sum = 0;
  double rows = 0;
  for (const auto& [site, cells] : CellsBySite()) {
    for (double cell : cells) sum += cell;
    rows += static_cast<double>(cells.size());
  }
  for (int round = 0; round < kRounds; ++round) {
    total = (sum / rows + total) * 0.7;
  }
  return total;
}

// The parameter is whether the sites mask their parts.
class FaultSchedulesTest : public testing::TestWithParam<bool> {
 protected:
  FaultSchedulesTest() {
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);
    for (const auto& [name, cells] : CellsBySite()) {
      WorkerConfig config = {.name = name,
                             .cache_bytes = 1 << 20,
                             .state = folder_.path() / name,
                             .audit = false};
      config.datasets["t"] = {
          {folder_.Write(name + ".csv", "x\n" + absl::StrJoin(cells, "\n"))},
          {.mode = Policy::Mode::kPublic, .secure_aggregation = GetParam()}};
      if (GetParam()) {
        config.network.security.identity = consortium_.Admit(name, Role::kSite);
      }
      sites_.try_emplace(name, std::move(config));
    }
  }

  absl::StatusOr<double> Run(FaultyNetwork& network, double start) {
    const v1::Program program = ChainOfMeans(start);
    const StopToken stop(network.TimeNow() + kJobTimeout, network);
    v1::RunReport report;
    ASSIGN_OR_RETURN(
        const std::vector<Value> results,
        scheduler_.Run(
            program,
            DecodeConstants(program, [](uint64_t) { return Value(); }).value(),
            {network, network, stop, "session", 0, FaultyNetwork::kSiteWait},
            report));
    EXPECT_EQ(report.secure_aggregation(), GetParam());
    EXPECT_EQ(report.total_rows(), 6);
    return ElementsOf<double>(*results.at(0).As<Tensor>()).at(0);
  }

  double RunCalmly(double start) {
    FaultyNetwork network(sites_, {}, 0);
    const double result = Run(network, start).value();
    EXPECT_NEAR(result, ChainOfMeansByHand(start), 1e-11);
    return result;
  }

  // Any of the seven sets of sites that are not empty.
  std::set<std::string> TroubledBy(int seed) const {
    std::set<std::string> troubled;
    int bits = 1 + seed % 7;
    for (const auto& [name, unused] : sites_) {
      if (bits % 2 == 1) troubled.insert(name);
      bits /= 2;
    }
    return troubled;
  }

  static void ExpectNamesTheCulprit(const absl::Status& error,
                                    const FaultyNetwork& network) {
    const Strings named = DetailOf(error).sites;
    EXPECT_TRUE(std::ranges::any_of(named, [&](const std::string& site) {
      return network.IsExcused(site);
    })) << error;
    for (const std::string& site : named) {
      EXPECT_THAT(std::string(error.message()),
                  testing::ContainsRegex("\\b" + site + "( is| re| fa|,|$)"));
    }
  }

  const ScratchFolder folder_;
  Consortium consortium_;
  FaultyNetwork::Sites sites_;
  Scheduler scheduler_;
};

TEST_P(FaultSchedulesTest, EveryJobHasTheCalmBitsOrNamesASiteAtFault) {
  // Two jobs, so that the first one's stragglers meet the second.
  const std::map<double, double> calm = {{1, RunCalmly(1)}, {5, RunCalmly(5)}};
  FaultyNetwork::Counts faults;
  int right = 0;
  for (int number = 0; number < kSchedulesPerMode && !HasFailure(); ++number) {
    const int seed = GetParam() ? kSchedulesPerMode + number : number;
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    FaultyNetwork network(sites_, TroubledBy(seed), seed);
    bool has_failed = false;
    for (const auto& [start, expected] : calm) {
      const absl::StatusOr<double> result = Run(network, start);
      has_failed |= !result.ok();
      if (result.ok()) {
        EXPECT_EQ(std::bit_cast<uint64_t>(*result),
                  std::bit_cast<uint64_t>(expected));
      } else {
        ExpectNamesTheCulprit(result.status(), network);
      }
    }
    EXPECT_EQ(network.aborts(), 0) << "a site was sent its former key share";
    right += has_failed ? 0 : 1;
    for (const auto& [kind, count] : network.faults()) faults[kind] += count;
  }
  std::cout << right << " schedules right; faults: "
            << absl::StrJoin(faults, ", ", absl::PairFormatter(" ")) << "\n";
  for (const char* kind :
       {"lost", "repeated", "late", "reordered", "stale", "cut", "restart"}) {
    EXPECT_GE(faults[kind], kSchedulesPerMode / 2) << kind;
  }
  EXPECT_GE(right, kSchedulesPerMode * 7 / 10);
  EXPECT_LE(right, kSchedulesPerMode * 19 / 20);
}

TEST_P(FaultSchedulesTest, ASeedDecidesTheWholeSchedule) {
  auto history = [&](int seed) {
    FaultyNetwork network(sites_, {"a", "b", "c"}, seed);
    const absl::StatusCode code = Run(network, 1).status().code();
    return std::tuple(code, network.TimeNow(), network.faults());
  };
  for (int seed = 0; seed < 10; ++seed) {
    EXPECT_EQ(history(seed), history(seed));
    EXPECT_NE(history(seed), history(seed + 1));
  }
}

TEST_P(FaultSchedulesTest, ASiteIsWaitedForFromTheStartOfItsOwnOutage) {
  const double calm = RunCalmly(1);
  const absl::Duration outage = FaultyNetwork::kSiteWait * 0.8;
  FaultyNetwork network(sites_, {}, 0);
  network.PlanRestart("a", absl::ZeroDuration(), outage);
  network.PlanRestart("b", outage * 0.8, outage);
  network.Sleep(absl::Milliseconds(50));
  const absl::StatusOr<double> result = Run(network, 1);
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_EQ(*result, calm);
}

TEST_P(FaultSchedulesTest, ASiteThatStaysAwayTooLongIsTheOnlyOneNamed) {
  FaultyNetwork network(sites_, {}, 0);
  network.PlanRestart("b", absl::Milliseconds(25),
                      2 * FaultyNetwork::kSiteWait);
  const absl::Status error = Run(network, 1).status();
  EXPECT_THAT(error, StatusIs(StatusCode::kUnavailable));
  EXPECT_THAT(DetailOf(error).sites, ElementsAre("b"));
  EXPECT_GE(network.TimeNow(), absl::UnixEpoch() + FaultyNetwork::kSiteWait);
}

INSTANTIATE_TEST_SUITE_P(Masks, FaultSchedulesTest, testing::Bool());

TEST(BackOffTest, PausesGrowWithTheOutageAndDifferBetweenSites) {
  auto range_of_pauses = [](absl::Duration outage) {
    std::set<absl::Duration> pauses;
    for (uint32_t site = 1; site <= 100; ++site) {
      pauses.insert(BackOff(site).PauseAfter(outage));
    }
    EXPECT_GT(*pauses.rbegin(), *pauses.begin() * 1.5);
    return std::pair(*pauses.begin(), *pauses.rbegin());
  };
  const auto at_first = range_of_pauses(absl::ZeroDuration());
  const auto later = range_of_pauses(absl::Seconds(5));
  const auto after_a_day = range_of_pauses(absl::Hours(24));
  EXPECT_GE(at_first.first, absl::Milliseconds(10));
  EXPECT_LT(at_first.second, later.first);
  EXPECT_LT(later.second, after_a_day.first);
  EXPECT_LE(after_a_day.second, absl::Seconds(5));
}

}  // namespace
}  // namespace insitu
