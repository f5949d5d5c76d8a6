#ifndef SERVER_PROCEDURES_DESIGN_LEVELS_H_
#define SERVER_PROCEDURES_DESIGN_LEVELS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "common/ops/levels.h"
#include "server/procedures/procedure.h"

namespace insitu::procedures {

// For each of the input's `columns`: its declared levels; False and True for
// booleans; or else the sorted union of the values that sites may release from
// `table`, which is the input or some of its rows. That union may be empty, and
// may lack a rare value, which `table.codes` then reports. Finding it runs one
// step, and is a PlanError under secure aggregation.
absl::StatusOr<std::vector<Levels>> FindLevels(ProcedureCall& call, Lazy table,
                                               const Strings& columns);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_DESIGN_LEVELS_H_
