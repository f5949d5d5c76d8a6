#include "server/coordinator/gpu_report.h"

#include <string_view>

#include "absl/base/no_destructor.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "server/coordinator/run_report.h"
#include "server/daemon/gpu_setup.h"

namespace insitu {
namespace {

constexpr std::string_view kCoordinatorPlace = "the coordinator";

void AddGpuUse(const PlannedJob& job, absl::Span<const NodeId> nodes,
               std::string_view place, const v1::GpuUse& use,
               v1::RunReport& report) {
  const Graph& graph = job.plan.program.graph;
  for (const uint32_t position : use.instructions()) {
    if (position >= nodes.size()) continue;
    const Node& node = graph.nodes()[nodes[position]];
    v1::GpuInstruction ran;
    ran.set_id(node.outputs[0]);
    ran.set_op(node.op->name);
    ran.set_line(LocationText(job.program, node.origin));
    ran.add_workers(place);
    AddGpuInstruction(ran, report);
  }
  auto warn = [&](std::string_view what) {
    WarnOnce(absl::StrCat(
                 LocationText(job.program, graph.nodes()[nodes.back()].origin),
                 ": ", place, " used its CPU, because ", what),
             job.context.whole_report ? *job.context.whole_report : report);
  };
  if (use.out_of_memory()) warn("its GPU ran out of memory (gpu.memory_mb)");
  if (use.failed()) warn("its GPU has failed");
  if (use.no_kernels()) warn("its GPU has no kernels for these ops and types");
}

}  // namespace

absl::Status ReportGpuOfWorker(const PlannedJob& job,
                               absl::Span<const NodeId> nodes,
                               const std::string& worker, const v1::GpuUse* use,
                               v1::RunReport& report) {
  if (use != nullptr) {
    AddGpuUse(job, nodes, worker, *use, report);
  } else if (job.context.device == v1::DEVICE_GPU) {
    return PlanError("the job insists on a GPU, but ", worker,
                     " runs a version of insitu that uses none");
  }
  return absl::OkStatus();
}

void ReportGpuHere(const PlannedJob& job, absl::Span<const NodeId> nodes,
                   const GpuRequest& request, v1::RunReport& report) {
  v1::GpuUse use = GpuUseOf(request);
  use.clear_instructions();
  for (uint32_t i = 0; i < nodes.size(); ++i) {
    const Node& node = job.plan.program.graph.nodes()[nodes[i]];
    if (request.nodes.contains(&node)) use.add_instructions(i);
  }
  AddGpuUse(job, nodes, kCoordinatorPlace, use, report);
}

absl::Status CheckDeviceOfJob(const PlannedJob& job) {
  if (job.context.device != v1::DEVICE_GPU) {
    return GpuRequestFor(job.context.device).status();
  }
  if (job.plan.sink) {
    return PlanError(
        "rows that are persisted or written are computed on the CPU, so the "
        "job cannot insist on a GPU");
  }
  bool reaches_workers = false;
  bool has_pass_here = false;
  for (const Round& round : job.plan.rounds) {
    reaches_workers |= round.ReachesWorkers();
    for (const PlannedPass& pass : round.passes) {
      has_pass_here |= !pass.placement.on_pool;
    }
  }
  if (reaches_workers && !has_pass_here) return absl::OkStatus();
  return WithPrefix(GpuOf(job.context).CheckUsable(), kCoordinatorPlace);
}

void WarnIfGpuWasIdle(const JobContext& context, v1::RunReport& report) {
  if (context.device == v1::DEVICE_GPU && report.gpu().empty() &&
      report.warnings().empty() && !report.secure_aggregation()) {
    report.add_warnings("the job had nothing for a GPU to compute");
  }
}

Gpu& GpuOf(const JobContext& context) {
  static absl::NoDestructor<Gpu> none;
  return context.gpu != nullptr ? *context.gpu : *none;
}

}  // namespace insitu
