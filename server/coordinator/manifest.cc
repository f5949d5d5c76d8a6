#include "server/coordinator/manifest.h"

#include <algorithm>
#include <tuple>

#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/program/value_codec.h"

namespace insitu {
namespace {

constexpr uint32_t kManifestFormatVersion = 1;

std::string PolicyHash(const v1::Policy& policy) {
  Fields fields("insitu policy 1");
  fields.Add(policy.mode())
      .Add(policy.min_rows())
      .Add(policy.min_cell())
      .Add(policy.secure_aggregation() ? 1 : 0)
      .Add(policy.expires())
      .Add(policy.restricted() ? 1 : 0);
  Strings allow(policy.allow().begin(), policy.allow().end());
  std::ranges::sort(allow);
  for (const std::string& permission : allow) fields.Add(permission);
  return Sha256Hex(fields.bytes());
}

auto PlaceOf(const v1::Manifest::Source& source) {
  return std::tie(source.site(), source.dataset());
}

// Null if the manifest has that source already.
v1::Manifest::Source* AddSource(const v1::Manifest::Source& source,
                                v1::Manifest& manifest) {
  auto& sources = *manifest.mutable_sources();
  const auto found =
      std::ranges::lower_bound(sources, PlaceOf(source), {}, PlaceOf);
  if (found != sources.end() && PlaceOf(*found) == PlaceOf(source)) {
    return nullptr;
  }
  const auto position = found - sources.begin();
  v1::Manifest::Source* added = sources.Add();
  *added = source;
  std::rotate(sources.pointer_begin() + position, sources.pointer_end() - 1,
              sources.pointer_end());
  return added;
}

void AddSources(const PlannedStage& stage, const ClusterSnapshot& cluster,
                v1::Manifest& manifest) {
  for (const auto& [name, versions] : stage.sites) {
    for (const auto& [dataset, version] : versions) {
      v1::Manifest::Source source;
      source.set_site(name);
      source.set_dataset(dataset);
      source.set_dataset_version(version);
      v1::Manifest::Source* added = AddSource(source, manifest);
      const auto site = cluster.sites.find(name);
      if (added == nullptr || site == cluster.sites.end()) continue;
      added->set_worker_version(site->second.software_version);
      const auto declared = site->second.datasets.find(dataset);
      if (declared == site->second.datasets.end()) continue;
      added->set_policy_sha256(PolicyHash(declared->second.policy()));
    }
  }
}

}  // namespace

v1::Manifest ManifestOf(const Plan& plan, const ClusterSnapshot& cluster) {
  v1::Manifest manifest;
  manifest.set_format_version(kManifestFormatVersion);
  manifest.set_coordinator_version(INSITU_VERSION);
  manifest.add_program_sha256(plan.program_sha256);
  for (const Round& round : plan.rounds) {
    for (const PlannedStage& stage : round.stages) {
      AddSources(stage, cluster, manifest);
    }
  }
  return manifest;
}

void MergeManifest(const v1::Manifest& part, v1::Manifest& total) {
  total.set_format_version(part.format_version());
  total.set_coordinator_version(part.coordinator_version());
  for (const v1::Manifest::Source& source : part.sources()) {
    AddSource(source, total);
  }
  for (const std::string& program : part.program_sha256()) {
    if (std::ranges::count(total.program_sha256(), program) > 0) continue;
    total.add_program_sha256(program);
  }
}

absl::StatusOr<std::string> HashWithConstants(const v1::Program& program,
                                              const Constants& constants) {
  Fields fields("insitu input 1");
  fields.Add(ProgramKey(program, constants));
  for (const Tensor& constant : constants.Parameters()) {
    ValueWriter writer(/*inline_bytes=*/0);
    v1::Value heading;
    RETURN_IF_ERROR(writer.Add(constant, heading));
    for (std::string chunk; writer.has_chunks();) {
      writer.NextChunk(chunk);
      fields.Add(Sha256(chunk));
    }
  }
  return Sha256Hex(fields.bytes());
}

}  // namespace insitu
