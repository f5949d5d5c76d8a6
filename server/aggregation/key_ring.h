#ifndef SERVER_AGGREGATION_KEY_RING_H_
#define SERVER_AGGREGATION_KEY_RING_H_

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock_interface.h"
#include "common/pki/identity.h"
#include "insitu/v1/dataset.pb.h"

namespace insitu {

// A site's key shares, and the secrets that they give with other sites'. Shares
// travel with registrations, so a run needs no round trip of its own.
//
// A share remembers each nonce that it has masked for, and dies with the
// process, so no mask is ever used twice. It is replaced halfway through its
// lifetime or its nonces, and the one before it serves the runs that are under
// way. Thread-safe.
class KeyRing {
 public:
  static constexpr absl::Duration kShareLifetime = absl::Hours(48);
  static constexpr size_t kNoncesPerShare = 1 << 17;

  KeyRing(std::shared_ptr<Identity> identity, absl::Clock& clock,
          size_t nonces_per_share = kNoncesPerShare);
  ~KeyRing();

  absl::StatusOr<v1::KeyShare> Announce();
  bool HasUnannouncedShare();

  // Spends the nonce, and returns the secret with each other site of `shares`,
  // by name. ABORTED if our own among them is no longer good, and
  // PERMISSION_DENIED if the CA does not vouch for another.
  absl::StatusOr<std::map<std::string, std::string>> StartRun(
      std::string_view nonce,
      const google::protobuf::RepeatedPtrField<v1::KeyShare>& shares);

 private:
  struct OwnShare;

  absl::Status Renew() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::shared_ptr<OwnShare>> Spend(std::string_view nonce,
                                                  const v1::KeyShare& claimed);
  absl::StatusOr<std::string> SecretWith(const v1::KeyShare& peer,
                                         OwnShare& own);

  const std::shared_ptr<Identity> identity_;
  absl::Clock& clock_;
  const size_t nonces_per_share_;
  absl::Mutex mutex_;
  std::shared_ptr<OwnShare> current_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<OwnShare> previous_ ABSL_GUARDED_BY(mutex_);
  bool is_announced_ ABSL_GUARDED_BY(mutex_) = true;
};

}  // namespace insitu

#endif  // SERVER_AGGREGATION_KEY_RING_H_
