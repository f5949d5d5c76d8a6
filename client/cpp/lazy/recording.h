// The recorded calls behind lazy values, and the job that they make.
#ifndef CLIENT_CPP_LAZY_RECORDING_H_
#define CLIENT_CPP_LAZY_RECORDING_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cpp/lazy/executor.h"
#include "insitu/array.h"
#include "insitu/procedure.h"

namespace insitu::sdk::internal {

// A constant, a call, or a mistake that was plain when it was recorded.
struct Node {
  ~Node();

  absl::Status error;
  Line line;

  std::optional<Tensor> constant;
  bool weak = false;
  std::string parameter;  // Its name, if the constant is a declared one.

  Op op = "";
  Attributes attributes;
  // One without a node is left out.
  std::vector<Output> inputs;
  int output_count = 1;
  std::shared_ptr<const ModelFile> model;
  std::shared_ptr<const PoolData> pool_data;
};

std::shared_ptr<Node> Record(const Op& op, absl::Span<const Operand> inputs,
                             Attributes attributes, Line line);

std::shared_ptr<Node> RecordPoolData(std::shared_ptr<const PoolData> data,
                                     Line line);

// Holds only what `outputs` depend on. Ids follow from the graph's shape alone,
// so a step that is repeated hits the plan cache.
absl::StatusOr<Job> WriteJob(absl::Span<const Output> outputs);

// Likewise, for a procedure that is called at `line`.
absl::StatusOr<Job> WriteProcedureJob(const Procedure& procedure,
                                      const Output& input, Line line);

// Puts "study.cc:14: " before an error.
absl::Status AtLine(const absl::Status& status, Line line);

template <typename T>
absl::StatusOr<T> AtLine(absl::StatusOr<T> result, Line line) {
  if (!result.ok()) return AtLine(result.status(), line);
  return result;
}

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_LAZY_RECORDING_H_
