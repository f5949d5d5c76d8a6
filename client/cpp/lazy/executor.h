// The seam between lazy arrays and whatever runs them.
#ifndef CLIENT_CPP_LAZY_EXECUTOR_H_
#define CLIENT_CPP_LAZY_EXECUTOR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/value.h"
#include "insitu/op.h"
#include "insitu/v1/coordinator.pb.h"

namespace insitu::sdk::internal {

// With its bytes, so that an executor that lacks the model can load it.
struct ModelFile {
  std::string onnx;
  v1::ModelMetadata metadata;
};

// Rows that an executor keeps for as long as someone holds this.
struct PoolData {
  // Without its session and id. Not set for a persisted value.
  std::optional<v1::OpenFilesRequest> files;
};

// A program with what it refers to. An executor may know a constant or a model
// again by its pointer, for as long as someone else holds it.
struct Job {
  v1::Program program;
  // By id, the values of the constants that have no source in the program.
  std::map<uint64_t, std::shared_ptr<const insitu::Value>> constants;
  std::vector<std::shared_ptr<const ModelFile>> models;
  // By the position of the `pool.data` instruction, which has no id yet.
  std::map<int, std::shared_ptr<const PoolData>> pool_data;
  // If set, the program's sink is Persist, and this will stand for its output.
  std::shared_ptr<const PoolData> persisted;
  // If set, the program gives its input, and the results are its tables.
  std::optional<v1::Procedure> procedure;
  // Explain adds each instruction's whole stack.
  bool explains_stacks = false;
  bool profile = false;  // Asks for RunReport.profile.
};

struct JobResults {
  std::vector<insitu::Value> values;  // One for each output of the program.
  v1::RunReport report;
};

// CoordinatorClient is one. Thread-safe; calls block.
class Executor {
 public:
  virtual ~Executor() = default;

  // `options.report` is not for the executor.
  virtual absl::StatusOr<JobResults> Run(const Job& job,
                                         const RunOptions& options) = 0;
  // A program that cannot be planned gives a status, never `error`. The
  // response has one entry in `outputs` for each of the program's.
  virtual absl::StatusOr<v1::ExplainResponse> Explain(
      const Job& job, bool types_only, const RunOptions& options) = 0;
  virtual absl::StatusOr<std::shared_ptr<const ModelFile>> LoadModel(
      std::string onnx, const RunOptions& options) = 0;
};

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_LAZY_EXECUTOR_H_
