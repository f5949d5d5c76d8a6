// One try at a detached job, from its input to its outcome.
#ifndef SERVER_COORDINATOR_DETACHED_DETACHED_RUN_H_
#define SERVER_COORDINATOR_DETACHED_DETACHED_RUN_H_

#include <optional>

#include "common/net/security.h"
#include "server/coordinator/detached/job_input.h"
#include "server/coordinator/job_runner.h"
#include "server/coordinator/store/job_store.h"
#include "server/coordinator/store/stored_outcome.h"

namespace insitu {

struct DetachedRun {
  JobStore& store;
  JobRunner& runner;
  const Security& security;

  // Blocks. Without an `input`, it reads the stored one. It leaves `job` to be
  // notified, and a procedure's journal in it.
  Outcome Perform(const StoredJob& stored, std::optional<JobInput> input,
                  Job& job) const;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DETACHED_DETACHED_RUN_H_
