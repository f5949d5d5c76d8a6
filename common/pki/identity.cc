#include "common/pki/identity.h"

#include <chrono>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/log/log.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/pki/identity_folder.h"
#include "openssl/err.h"

namespace insitu {
namespace {

constexpr std::chrono::milliseconds kFolderCheckInterval(400);
constexpr size_t kMaxKnownChains = 1024;
// More than TLS carries in a handshake.
constexpr size_t kMaxChainBytes = 256 << 10;

using DigestContext = pki::Owned<EVP_MD_CTX, EVP_MD_CTX_free>;

// Null for the keys that bring their own, such as Ed25519.
const char* DigestFor(EVP_PKEY* key) {
  std::array<char, 80> name;
  constexpr int kMandatory = 2;
  return EVP_PKEY_get_default_digest_name(key, name.data(), name.size()) ==
                 kMandatory
             ? nullptr
             : "SHA256";
}

const unsigned char* Unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

absl::StatusOr<pki::Certificates> ParsePeerChain(std::string_view pem) {
  if (pem.size() <= kMaxChainBytes) {
    auto chain = pki::ParseCertificates(pem, "");
    if (chain.ok()) return chain;
  }
  return absl::UnauthenticatedError("the certificate is missing or damaged");
}

class FolderIdentity final : public Identity {
 public:
  FolderIdentity(pki::IdentityFolder folder, Principal principal)
      : principal_(std::move(principal)), folder_(std::move(folder)) {
    Publish();
  }

  const Principal& principal() const override { return principal_; }

  std::shared_ptr<const IdentityFiles> Files() override {
    absl::MutexLock lock(mutex_);
    FollowFolder();
    return files_;
  }

  absl::StatusOr<Principal> Verify(std::string_view certificates) override {
    const absl::Time now = absl::Now();
    absl::MutexLock lock(mutex_);
    FollowFolder();
    const auto known = known_chains_.find(certificates);
    if (known != known_chains_.end() && known->second.from <= now &&
        now < known->second.until) {
      return known->second.principal;
    }
    ASSIGN_OR_RETURN(const pki::Certificates chain,
                     ParsePeerChain(certificates));
    const pki::Verdict verdict = folder_.trust().Check(chain, now);
    if (!verdict.ok()) return absl::UnauthenticatedError(verdict.problem);
    if (known_chains_.size() >= kMaxKnownChains) known_chains_.clear();
    known_chains_[certificates] = verdict;
    return verdict.principal;
  }

  absl::StatusOr<Signature> Sign(std::string_view message) override {
    absl::MutexLock lock(mutex_);
    FollowFolder();
    EVP_PKEY* key = &folder_.key();
    size_t size = EVP_PKEY_get_size(key);
    std::string bytes(size, '\0');
    const DigestContext context(EVP_MD_CTX_new());
    if (EVP_DigestSignInit_ex(context.get(), nullptr, DigestFor(key), nullptr,
                              nullptr, key, nullptr) != 1 ||
        EVP_DigestSign(context.get(),
                       reinterpret_cast<unsigned char*>(bytes.data()), &size,
                       Unsigned(message), message.size()) != 1) {
      return absl::InternalError("cannot sign: " + pki::TakeOpenSslError());
    }
    bytes.resize(size);
    return Signature{files_->certificates, std::move(bytes)};
  }

  absl::Status CheckSignature(std::string_view message,
                              const Signature& signature) override {
    ASSIGN_OR_RETURN(const pki::Certificates chain,
                     ParsePeerChain(signature.certificates));
    EVP_PKEY* key = X509_get0_pubkey(chain[0].get());
    const DigestContext context(EVP_MD_CTX_new());
    const bool matches =
        key != nullptr &&
        EVP_DigestVerifyInit_ex(context.get(), nullptr, DigestFor(key), nullptr,
                                nullptr, key, nullptr) == 1 &&
        EVP_DigestVerify(context.get(), Unsigned(signature.bytes),
                         signature.bytes.size(), Unsigned(message),
                         message.size()) == 1;
    ERR_clear_error();
    if (matches) return absl::OkStatus();
    return absl::UnauthenticatedError(
        "the signature does not match the certificate");
  }

 private:
  void FollowFolder() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto now = std::chrono::steady_clock::now();
    if (now - checked_ < kFolderCheckInterval) return;
    checked_ = now;
    if (!folder_.Reload()) return;
    Publish();
    const pki::Verdict own = folder_.CheckOwn();
    LOG_IF(WARNING, !own.ok()) << "peers will refuse us: " << own.problem;
  }

  void Publish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    files_ = std::make_shared<const IdentityFiles>(folder_.Files());
    known_chains_.clear();
    for (const std::string& warning : folder_.TakeWarnings()) {
      LOG(WARNING) << warning;
    }
  }

  const Principal principal_;
  absl::Mutex mutex_;
  pki::IdentityFolder folder_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const IdentityFiles> files_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, pki::Verdict> known_chains_
      ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point checked_ ABSL_GUARDED_BY(mutex_) =
      std::chrono::steady_clock::now();
};

}  // namespace

absl::StatusOr<std::shared_ptr<Identity>> Identity::Load(
    const std::filesystem::path& folder) {
  ASSIGN_OR_RETURN(pki::IdentityFolder opened,
                   pki::IdentityFolder::Open(folder));
  pki::Verdict own = opened.CheckOwn();
  if (!own.ok()) {
    return PlanError((folder / pki::kCertificateFile).string(), ": ",
                     own.problem);
  }
  return std::make_shared<FolderIdentity>(std::move(opened),
                                          std::move(own.principal));
}

}  // namespace insitu
