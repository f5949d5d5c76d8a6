// Decides what a profile may tell of a stage. docs/profiling.md has the rules.
#ifndef SERVER_WORKER_PROFILE_GATE_H_
#define SERVER_WORKER_PROFILE_GATE_H_

#include <cstdint>

#include "absl/types/span.h"
#include "insitu/v1/profile.pb.h"
#include "server/engine/pass_costs.h"
#include "server/worker/compiled_stage.h"
#include "server/worker/dataset_registry.h"
#include "server/worker/release_gate.h"

namespace insitu {

// For a stage whose every output has passed the gate. Which instructions are
// listed follows from the policies and `releases` alone, so it tells nothing
// that has not left.
v1::StageCosts GateCosts(const CompiledStage& stage,
                         const OpenDatasets& datasets,
                         absl::Span<const Release> releases,
                         const NodeCosts& measured);

// All that was measured, for rows that no policy guards.
v1::StageCosts ExactCosts(const CompiledStage& stage,
                          const NodeCosts& measured);

// Rounds down to 0, or to a power of two of milliseconds.
int64_t CoarseTime(int64_t nanoseconds);

}  // namespace insitu

#endif  // SERVER_WORKER_PROFILE_GATE_H_
