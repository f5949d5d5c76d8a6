#ifndef SERVER_PROCEDURES_CLUSTERS_CLUSTERS_H_
#define SERVER_PROCEDURES_CLUSTERS_CLUSTERS_H_

#include "absl/status/statusor.h"
#include "server/procedures/matrices.h"
#include "server/procedures/procedure.h"

namespace insitu::procedures {

absl::StatusOr<Results> RunKMeans(ProcedureCall& call);
absl::StatusOr<Results> RunPca(ProcedureCall& call);

// What each column is divided by: with `standardize`, as in scikit-learn's
// StandardScaler, its standard deviation unless that is zero, and otherwise 1.
Vector ScalesOf(const Vector& variances, bool standardize);

// The table "columns", with each one's mean and scale.
ResultTable ColumnsTable(const Strings& names, const Vector& mean,
                         const Vector& scales);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_CLUSTERS_CLUSTERS_H_
