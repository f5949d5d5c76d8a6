// Decodes, plans and explains a job, for two sites with the dataset that
// write_seeds.py has. A procedure gets a dry run, which plans each of its
// steps.
#include <memory>
#include <utility>

#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "common/program/value_codec.h"
#include "server/catalogue/resolution.h"
#include "server/coordinator/debug/breakpoints.h"
#include "server/coordinator/explain.h"
#include "server/coordinator/procedure_job.h"
#include "server/coordinator/profile/plan_picture.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/fuzz/quiet_log.h"

namespace insitu {
namespace {

class UnreachableSites : public Cluster {
 public:
  UnreachableSites() {
    for (const char* name : {"north", "south"}) {
      ClusterSnapshot::Site& site = snapshot_->sites[name];
      site.registered = true;
      v1::Dataset& dataset = site.datasets["t"];
      dataset.set_name("t");
      dataset.set_version(name);
      dataset.mutable_policy()->set_mode(name[0] == 'n' ? "approved"
                                                        : "aggregate");
      for (const auto& [column, kind] : {std::pair("a", ColumnKind::kFloat),
                                         {"b", ColumnKind::kFloat},
                                         {"c", ColumnKind::kFloat},
                                         {"k", ColumnKind::kInteger},
                                         {"y", ColumnKind::kBool},
                                         {"s", ColumnKind::kString},
                                         {"d", ColumnKind::kDate}}) {
        ToProto({column, kind}, *dataset.add_columns());
      }
    }
  }

  std::shared_ptr<const ClusterSnapshot> Snapshot() override {
    return snapshot_;
  }
  absl::StatusOr<std::shared_ptr<SiteLink>> LinkTo(
      const std::string&) override {
    return absl::UnavailableError("there is no link");
  }
  void Refresh(absl::Span<const std::string>, absl::Time) override {}

 private:
  const std::shared_ptr<ClusterSnapshot> snapshot_ =
      std::make_shared<ClusterSnapshot>();
};

absl::Status PlanJob(v1::SubmitRequest& request) {
  v1::Program& program = *request.mutable_program();
  RETURN_IF_ERROR(CheckDebugInfo(program.debug_info()));
  // The coordinator would not find them.
  program.clear_models();
  program.clear_pool_data();
  ASSIGN_OR_RETURN(const Constants constants,
                   DecodeConstants(program, [](uint64_t) {
                     return absl::NotFoundError("there is no upload");
                   }));
  if (HasBreakpoints(program)) {
    ASSIGN_OR_RETURN(program, WithLineBreakpoints(program));
  }
  static UnreachableSites cluster;
  const StopToken stop(absl::Now() + absl::Seconds(2));
  const JobContext context = {cluster, absl::Clock::GetRealClock(), stop};
  if (request.has_procedure()) {
    Scheduler scheduler({LowerAnyOp});
    request.mutable_procedure()->set_dry_run(true);
    v1::RunReport report;
    return RunProcedure(
               {scheduler, context, request.procedure(), program, constants},
               report)
        .status();
  }
  const absl::StatusOr<Plan> plan =
      MakePlan(program, constants, *cluster.Snapshot(), Wanted::kResults,
               {LowerAnyOp}, &stop, {.has_workers = request.profile()});
  RETURN_IF_ERROR(AtUsersLine(program, plan.status()));
  if (plan->program.only_counts) return absl::OkStatus();
  v1::ExplainResponse response;
  DescribeOutputs(*plan, constants, response);
  DescribePlan(*plan, program, constants, context, response);
  DescribeStacks(program, response);
  response.set_dot(PlanPicture(*plan, program));
  return absl::OkStatus();
}

}  // namespace
}  // namespace insitu

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t capacity, unsigned seed) {
  insitu::v1::SubmitRequest scratch;
  return insitu::MutateMessage(scratch, data, size, capacity, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  insitu::v1::SubmitRequest request;
  if (!request.ParseFromArray(data, static_cast<int>(size))) return 0;
  if (const absl::Status status = insitu::PlanJob(request); !status.ok()) {
    insitu::ToProto(status);
  }
  return 0;
}
