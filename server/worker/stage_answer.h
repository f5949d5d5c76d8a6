// The one way from a RunStage to what the site sends back.
#ifndef SERVER_WORKER_STAGE_ANSWER_H_
#define SERVER_WORKER_STAGE_ANSWER_H_

#include <vector>

#include "common/net/link.h"
#include "server/worker/site.h"

namespace insitu {

// A stage's inputs in order, and the model files that came with it.
struct StageValues {
  std::vector<Tensor> inputs;
  std::vector<Tensor> models;
};

// Blocks while the stage runs, and until the audit log has it.
Envelope AnswerStage(Site& site, const v1::RunStage& request,
                     const StageValues& values, const StopToken& stop);
// For a stage that could not be started. Does not block.
Envelope AnswerUnstarted(Site& site, const v1::RunStage& request,
                         const absl::Status& why);

// For an answer that could not be sent.
Envelope FailureOf(const v1::StageKey& key, const absl::Status& why);

}  // namespace insitu

#endif  // SERVER_WORKER_STAGE_ANSWER_H_
