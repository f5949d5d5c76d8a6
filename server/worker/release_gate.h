// Decides what may leave a site. It works from the graph that the worker built
// and ran itself, and from the ops' declarations; never from an op's name or
// from anything that the coordinator claims.
//
// A refusal is PERMISSION_DENIED. It names the rule and its threshold, never
// the count that fell short.
#ifndef SERVER_WORKER_RELEASE_GATE_H_
#define SERVER_WORKER_RELEASE_GATE_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "common/ops/graph.h"
#include "server/engine/row_pass.h"
#include "server/worker/policy.h"

namespace insitu {

// What leaves for one output of a stage.
struct Release {
  Tensors tensors;
  int64_t rows = 0;
  bool withheld = false;
  bool masked = false;
  TensorTypes types;  // Of `tensors`, before any mask.
  // What secure aggregation must know of it.
  std::string dataset;
  AdditiveForm additive = AdditiveForm::kNone;
  std::string_view op;
  int instruction = kNone;
};

// The refusals that are certain before a pass, so that a request for rows reads
// none and a product that is too wide is not computed.
absl::Status CheckBeforeRunning(const Graph& graph, ValueId output,
                                int64_t dataset_rows, const Policy& policy);

// ONNX Runtime sees a dataset's rows only if its policy allows that, whatever
// would be released.
bool AllowsModels(const Policy& policy);
absl::Status ModelsRefusal(std::optional<int64_t> instruction);

// What a pass must count for Gate().
int64_t SupportThreshold(const Policy& policy);

// The only way from a pass's output to tensors. Makes every check of a result.
absl::StatusOr<Release> Gate(const Graph& graph, ValueId output,
                             PassOutput result, const Policy& policy);

// The last check, once secure aggregation has had its turn.
absl::Status CheckMasked(const Release& release, const Policy& policy);

// A stage that misuses a row axis, or says something false of one, does not
// compile. This reports that as the refusal that it is.
absl::Status AsRefusalIfAboutRows(const absl::Status& compile_error);

}  // namespace insitu

#endif  // SERVER_WORKER_RELEASE_GATE_H_
