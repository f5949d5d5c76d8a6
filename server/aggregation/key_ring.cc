#include "server/aggregation/key_ring.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "common/base/errors.h"
#include "common/base/lru_cache.h"
#include "common/base/sha256.h"
#include "server/aggregation/masks.h"

namespace insitu {
namespace {

constexpr size_t kPeerSecretBytes = 4 << 20;
// A site stops using its share this early, so that a peer whose clock is ahead
// does not refuse one that its owner would not yet replace.
constexpr absl::Duration kClockTolerance = absl::Hours(12);

std::string SignedPart(const v1::KeyShare& share) {
  return Fields("insitu key share 1")
      .Add(share.site())
      .Add(share.public_key())
      .Add(share.expires_unix_seconds())
      .bytes();
}

absl::Time ExpiryOf(const v1::KeyShare& share) {
  return absl::FromUnixSeconds(share.expires_unix_seconds());
}

}  // namespace

struct KeyRing::OwnShare {
  OwnShare(AgreementKey key, v1::KeyShare share)
      : key(std::move(key)), share(std::move(share)) {}

  const AgreementKey key;
  const v1::KeyShare share;
  absl::flat_hash_set<std::string> nonces;  // Under the ring's mutex.
  // By the digest of a peer's whole share, once its signature was found good.
  LruCache<std::string> secrets{kPeerSecretBytes};
};

KeyRing::KeyRing(std::shared_ptr<Identity> identity, absl::Clock& clock,
                 size_t nonces_per_share)
    : identity_(std::move(identity)),
      clock_(clock),
      nonces_per_share_(nonces_per_share) {}

KeyRing::~KeyRing() = default;

absl::Status KeyRing::Renew() {
  const absl::Time now = clock_.TimeNow();
  if (current_ != nullptr &&
      now < ExpiryOf(current_->share) - kShareLifetime / 2 &&
      current_->nonces.size() < nonces_per_share_ / 2 &&
      current_->share.certificates() == identity_->Files()->certificates) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(AgreementKey key, AgreementKey::Generate());
  v1::KeyShare share;
  share.set_site(identity_->principal().name);
  share.set_public_key(key.public_key());
  share.set_expires_unix_seconds(absl::ToUnixSeconds(now + kShareLifetime));
  ASSIGN_OR_RETURN(const Signature signature,
                   identity_->Sign(SignedPart(share)));
  share.set_certificates(signature.certificates);
  share.set_signature(signature.bytes);
  previous_ = std::exchange(
      current_, std::make_shared<OwnShare>(std::move(key), std::move(share)));
  is_announced_ = false;
  return absl::OkStatus();
}

absl::StatusOr<v1::KeyShare> KeyRing::Announce() {
  absl::MutexLock lock(mutex_);
  RETURN_IF_ERROR(Renew());
  is_announced_ = true;
  return current_->share;
}

bool KeyRing::HasUnannouncedShare() {
  absl::MutexLock lock(mutex_);
  return !is_announced_;
}

absl::StatusOr<std::shared_ptr<KeyRing::OwnShare>> KeyRing::Spend(
    std::string_view nonce, const v1::KeyShare& claimed) {
  absl::MutexLock lock(mutex_);
  RETURN_IF_ERROR(Renew());
  for (const std::shared_ptr<OwnShare>& own : {current_, previous_}) {
    // The other sites may refuse a share under a certificate that was replaced.
    if (own == nullptr || own->share.public_key() != claimed.public_key() ||
        own->share.certificates() != current_->share.certificates() ||
        clock_.TimeNow() >= ExpiryOf(own->share) - kClockTolerance ||
        own->nonces.size() >= nonces_per_share_) {
      continue;
    }
    if (own->nonces.emplace(nonce).second) return own;
    return absl::PermissionDeniedError(
        "this run's masks were used before; a retry needs a new run at every "
        "site");
  }
  return absl::AbortedError("the site has replaced its key share");
}

absl::StatusOr<std::string> KeyRing::SecretWith(const v1::KeyShare& peer,
                                                OwnShare& own) {
  // Each time, since a certificate can be revoked.
  ASSIGN_OR_RETURN(const Principal signer,
                   identity_->Verify(peer.certificates()));
  if (signer != Principal{peer.site(), Role::kSite}) {
    return PlanError("it is signed by the ", RoleName(signer.role), " `",
                     signer.name, "`");
  }
  if (clock_.TimeNow() >= ExpiryOf(peer)) {
    return PlanError("it has expired, or a site's clock is wrong");
  }
  std::string key = Sha256(peer.SerializeAsString());
  if (const auto known = own.secrets.Find(key)) return *known;
  RETURN_IF_ERROR(identity_->CheckSignature(
      SignedPart(peer), {peer.certificates(), peer.signature()}));
  ASSIGN_OR_RETURN(std::string secret, own.key.SecretWith(peer.public_key()));
  own.secrets.Insert(std::move(key),
                     std::make_shared<const std::string>(secret),
                     secret.size());
  return secret;
}

absl::StatusOr<std::map<std::string, std::string>> KeyRing::StartRun(
    std::string_view nonce,
    const google::protobuf::RepeatedPtrField<v1::KeyShare>& shares) {
  const auto claimed = std::ranges::find(shares, identity_->principal().name,
                                         &v1::KeyShare::site);
  if (nonce.size() != kNonceBytes || claimed == shares.end()) {
    return PlanError("a secure run needs a nonce of ", kNonceBytes,
                     " bytes, and the site's own key share");
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<OwnShare> own, Spend(nonce, *claimed));
  std::map<std::string, std::string> secrets;
  for (const v1::KeyShare& peer : shares) {
    if (&peer == &*claimed) continue;
    if (peer.site() == claimed->site() || secrets.contains(peer.site())) {
      return PlanError("a site has two key shares");
    }
    absl::StatusOr<std::string> secret = SecretWith(peer, *own);
    if (!secret.ok()) {
      return absl::PermissionDeniedError(
          absl::StrCat("the key share of `", peer.site(),
                       "` is not to be trusted: ", secret.status().message()));
    }
    secrets[peer.site()] = *std::move(secret);
  }
  return secrets;
}

}  // namespace insitu
