#ifndef SERVER_WORKER_MODEL_HOST_H_
#define SERVER_WORKER_MODEL_HOST_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/lru_cache.h"
#include "common/base/stop_token.h"
#include "common/pki/principal.h"
#include "insitu/v1/worker.pb.h"
#include "server/runtime/named_values.h"

namespace insitu {

struct ModelFile;
class ModelStore;
class Runtime;

// The models that a worker serves by name, to run on their callers' own values.
// Thread-safe. Calls that take a StopToken block on the runtime. An unknown
// name is NOT_FOUND.
//
// An analyst's models are theirs alone, and come before the shared ones, which
// are those of admins and anonymous callers.
class ModelHost {
 public:
  // Both must outlive this.
  ModelHost(ModelStore& store, Runtime& runtime)
      : store_(store), runtime_(runtime) {}

  // `file` is uint8. A model that is refused replaces nothing.
  absl::StatusOr<v1::ModelMetadata> Load(const Principal& caller,
                                         const std::string& name,
                                         const Tensor& file,
                                         const StopToken& stop);
  absl::Status Unload(const Principal& caller, const std::string& name);
  v1::ListModelsResponse List(const Principal& caller);

  absl::StatusOr<v1::ModelMetadata> Metadata(const Principal& caller,
                                             const std::string& name,
                                             const StopToken& stop);
  // No `output_names` means all.
  absl::StatusOr<NamedValues> Run(const Principal& caller,
                                  const std::string& name,
                                  const NamedValues& inputs,
                                  const std::vector<std::string>& output_names,
                                  const StopToken& stop);

 private:
  static constexpr size_t kMetadataBytes = 16 << 20;

  absl::StatusOr<v1::ModelMetadata> Inspect(const Principal& caller,
                                            const std::string& name,
                                            const ModelFile& file,
                                            const StopToken& stop);

  ModelStore& store_;
  Runtime& runtime_;
  LruCache<v1::ModelMetadata> metadata_{kMetadataBytes};  // By id.
};

}  // namespace insitu

#endif  // SERVER_WORKER_MODEL_HOST_H_
