// The tensors of the Open Inference Protocol's requests and responses.
#ifndef SERVER_WORKER_INFERENCE_CONTENTS_H_
#define SERVER_WORKER_INFERENCE_CONTENTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inference/inference.pb.h"
#include "server/runtime/named_values.h"
#include "server/worker/inference/signature.h"

namespace insitu {

// The request may come from anyone. Whether its inputs suit the model is for
// the model's host to check.
absl::StatusOr<NamedValues> DecodeInferInputs(
    const inference::ModelInferRequest& request);

// The names that the request asks for, or those of all the outputs.
absl::StatusOr<std::vector<std::string>> RequestedOutputs(
    const inference::ModelInferRequest& request,
    const ServedSignature& signature);

// Always raw, which is all that Triton's client reads.
absl::Status EncodeInferOutputs(const NamedValues& outputs,
                                const ServedSignature& signature,
                                inference::ModelInferResponse& response);

}  // namespace insitu

#endif  // SERVER_WORKER_INFERENCE_CONTENTS_H_
