#ifndef SERVER_WORKER_STAGE_OUTLINE_H_
#define SERVER_WORKER_STAGE_OUTLINE_H_

#include <string>

#include "absl/status/status.h"
#include "insitu/v1/link.pb.h"
#include "server/worker/dataset_registry.h"

namespace insitu {

// The refusals that follow from which dataset each instruction works on: a
// column that is not there, a model that is not allowed, and a result that is
// not to be masked. It needs no types, and so parses no model. Compiling and
// the gate make these checks again; this makes them before anything has
// happened.
absl::Status CheckOutline(const v1::RunStage& request, const std::string& site,
                          const OpenDatasets& datasets);

}  // namespace insitu

#endif  // SERVER_WORKER_STAGE_OUTLINE_H_
