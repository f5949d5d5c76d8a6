#ifndef INSITU_WORKER_H_
#define INSITU_WORKER_H_

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "insitu/connect.h"
#include "insitu/op.h"
#include "insitu/value.h"

namespace insitu::sdk {

namespace internal {
class WorkerClient;
}  // namespace internal

// Runs ops and models at one worker on the caller's own values. It cannot reach
// the site's data. Thread-safe; every call blocks.
class Worker {
 public:
  // `address` is "host:port".
  static absl::StatusOr<Worker> Connect(std::string_view address,
                                        Line line = Line::current());
  static absl::StatusOr<Worker> Connect(std::string_view address,
                                        const ConnectOptions& options,
                                        Line line = Line::current());

  // The names of the ops of one domain, or of all.
  absl::StatusOr<Strings> ListOps(std::string_view domain = "",
                                  Line line = Line::current()) const;
  // Returns all of the op's outputs, or the first `output_count`. std::nullopt
  // leaves an optional input out.
  absl::StatusOr<std::vector<Value>> Execute(
      const Op& op, const std::vector<std::optional<Value>>& inputs,
      const Attributes& attributes = {}, int output_count = 0,
      const RunOptions& options = {}, Line line = Line::current()) const;

  // Stores an ONNX model, in place of any other of that name.
  absl::StatusOr<ModelMetadata> LoadModel(std::string_view name,
                                          const std::filesystem::path& file,
                                          Line line = Line::current()) const;
  absl::StatusOr<ModelMetadata> LoadModelFromBytes(
      std::string_view name, std::string_view onnx,
      Line line = Line::current()) const;
  absl::StatusOr<Strings> ListModels(Line line = Line::current()) const;

  // These three fail with kNotFound if no model has the name.
  absl::StatusOr<ModelMetadata> GetModelMetadata(
      std::string_view name, Line line = Line::current()) const;
  // Takes inputs by name, and returns the outputs in the model's order.
  absl::StatusOr<std::vector<Value>> RunModel(
      std::string_view name, const std::map<std::string, Value>& inputs,
      const RunOptions& options = {}, Line line = Line::current()) const;
  absl::Status UnloadModel(std::string_view name,
                           Line line = Line::current()) const;

 private:
  explicit Worker(std::shared_ptr<internal::WorkerClient> client)
      : client_(std::move(client)) {}

  std::shared_ptr<internal::WorkerClient> client_;
};

}  // namespace insitu::sdk

#endif  // INSITU_WORKER_H_
