#ifndef CLIENT_CPP_RPC_HOLDINGS_H_
#define CLIENT_CPP_RPC_HOLDINGS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "client/cpp/lazy/executor.h"

namespace insitu::sdk::internal {

// The uploads, pool data and models that the coordinator is believed to hold
// for one session. It keeps none of them alive. Thread-safe.
class Holdings {
 public:
  using Constant = std::shared_ptr<const insitu::Value>;
  // A constant or a PoolData, which share their ids.
  using Held = std::shared_ptr<const void>;
  using Model = std::shared_ptr<const ModelFile>;

  std::optional<uint64_t> FindId(const Held& held);
  // What cannot be sent again keeps its id through any doubt.
  void AddId(const Held& held, uint64_t id, bool can_be_sent_again = true);
  bool HasModel(const Model& model);
  void AddModel(const Model& model);

  // For when the coordinator has lost something since `epoch`: all is sent
  // again when needed. Of several threads that notice one loss, only the first
  // counts, or each would discard what another has just sent.
  void Doubt(uint64_t epoch);
  uint64_t epoch();
  // Lists what nobody refers to any more, each once.
  void TakeFrees(v1::SubmitRequest& request);

 private:
  struct Id {
    uint64_t number = 0;
    bool can_be_sent_again = true;
  };

  struct HeldModel {
    // One file may have been loaded several times.
    std::vector<std::weak_ptr<const ModelFile>> users;
    bool is_loaded = false;
  };

  absl::Mutex mutex_;
  uint64_t epoch_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<Held::weak_type, Id, std::owner_less<>> uploads_
      ABSL_GUARDED_BY(mutex_);
  std::vector<uint64_t> spare_uploads_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, HeldModel> models_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_RPC_HOLDINGS_H_
