#ifndef SERVER_COORDINATOR_MANIFEST_H_
#define SERVER_COORDINATOR_MANIFEST_H_

#include <string>

#include "common/program/lowered_program.h"
#include "insitu/v1/procedure.pb.h"
#include "server/coordinator/cluster.h"
#include "server/coordinator/planner.h"

namespace insitu {

// What a run of the plan reads.
v1::Manifest ManifestOf(const Plan& plan, const ClusterSnapshot& cluster);

// Adds the sources and programs that `total` lacks.
void MergeManifest(const v1::Manifest& part, v1::Manifest& total);

// In hexadecimal. It covers the constants' values, and no source line.
absl::StatusOr<std::string> HashWithConstants(const v1::Program& program,
                                              const Constants& constants);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_MANIFEST_H_
