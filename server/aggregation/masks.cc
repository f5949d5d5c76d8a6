#include "server/aggregation/masks.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/base/errors.h"
#include "common/pki/pem.h"

namespace insitu {
namespace {

constexpr size_t kKeyBytes = 32;
constexpr int64_t kMaskWordsAtOnce = int64_t{512} * kWordsPerWideCell;

using pki::Owned;

unsigned char* BytesOf(void* memory) {
  return static_cast<unsigned char*>(memory);
}

absl::Status OpenSslFailure(std::string_view what) {
  ERR_clear_error();
  return absl::InternalError(absl::StrCat("OpenSSL could not ", what));
}

OSSL_PARAM Octets(const char* name, std::string_view bytes) {
  return OSSL_PARAM_construct_octet_string(
      name, const_cast<char*>(bytes.data()), bytes.size());
}

absl::StatusOr<std::string> DeriveMaskKey(std::string_view secret,
                                          std::string_view salt,
                                          std::string_view info) {
  // Looking an algorithm up costs more than a short mask does.
  static EVP_KDF* const hkdf = EVP_KDF_fetch(nullptr, "HKDF", nullptr);
  const Owned<EVP_KDF_CTX, EVP_KDF_CTX_free> context(EVP_KDF_CTX_new(hkdf));
  std::string digest = "SHA256";
  const std::array parameters = {
      OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest.data(), 0),
      Octets(OSSL_KDF_PARAM_KEY, secret), Octets(OSSL_KDF_PARAM_SALT, salt),
      Octets(OSSL_KDF_PARAM_INFO, info), OSSL_PARAM_construct_end()};
  std::string key(kKeyBytes, '\0');
  if (context == nullptr ||
      EVP_KDF_derive(context.get(), BytesOf(key.data()), key.size(),
                     parameters.data()) != 1) {
    return OpenSslFailure("derive a key");
  }
  return key;
}

}  // namespace

absl::Status FillRandomly(absl::Span<uint64_t> words) {
  if (RAND_priv_bytes(BytesOf(words.data()),
                      static_cast<int>(words.size() * sizeof(uint64_t))) != 1) {
    return OpenSslFailure("make random numbers");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> NewNonce() {
  std::array<uint64_t, kNonceBytes / sizeof(uint64_t)> words = {};
  RETURN_IF_ERROR(FillRandomly(absl::MakeSpan(words)));
  return std::string(reinterpret_cast<const char*>(words.data()), kNonceBytes);
}

absl::StatusOr<AgreementKey> AgreementKey::Generate() {
  AgreementKey made;
  made.key_.reset(EVP_PKEY_Q_keygen(nullptr, nullptr, "X25519"), EVP_PKEY_free);
  made.public_key_.resize(kKeyBytes);
  size_t size = kKeyBytes;
  if (made.key_ == nullptr ||
      EVP_PKEY_get_raw_public_key(
          made.key_.get(), BytesOf(made.public_key_.data()), &size) != 1) {
    return OpenSslFailure("make a key");
  }
  return made;
}

absl::StatusOr<std::string> AgreementKey::SecretWith(
    std::string_view peer_key) const {
  const Owned<EVP_PKEY, EVP_PKEY_free> peer(EVP_PKEY_new_raw_public_key(
      EVP_PKEY_X25519, nullptr,
      reinterpret_cast<const unsigned char*>(peer_key.data()),
      peer_key.size()));
  const Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context(
      EVP_PKEY_CTX_new(key_.get(), nullptr));
  std::string secret(kKeyBytes, '\0');
  size_t size = kKeyBytes;
  if (peer == nullptr || context == nullptr ||
      EVP_PKEY_derive_init(context.get()) != 1 ||
      EVP_PKEY_derive_set_peer(context.get(), peer.get()) != 1 ||
      EVP_PKEY_derive(context.get(), BytesOf(secret.data()), &size) != 1) {
    ERR_clear_error();
    return PlanError("it holds no sound X25519 key");
  }
  return secret;
}

absl::Status ApplyMask(std::string_view secret, std::string_view nonce,
                       std::string_view binding, RingVector::Sign sign,
                       RingVector& vector) {
  static const EVP_CIPHER* const aes =
      EVP_CIPHER_fetch(nullptr, "AES-256-CTR", nullptr);
  ASSIGN_OR_RETURN(std::string key, DeriveMaskKey(secret, nonce, binding));
  const Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> cipher(EVP_CIPHER_CTX_new());
  // Each key makes one stream, so its counter may start at zero.
  const std::array<unsigned char, 16> counter = {};
  if (cipher == nullptr ||
      EVP_EncryptInit_ex2(cipher.get(), aes, BytesOf(key.data()),
                          counter.data(), nullptr) != 1) {
    return OpenSslFailure("make a mask");
  }
  const int64_t size = vector.words().size();
  std::vector<uint64_t> mask;
  for (int64_t first = 0; first < size; first += kMaskWordsAtOnce) {
    mask.assign(std::min(kMaskWordsAtOnce, size - first), 0);
    const int bytes = static_cast<int>(mask.size() * sizeof(uint64_t));
    int written = 0;
    if (EVP_EncryptUpdate(cipher.get(), BytesOf(mask.data()), &written,
                          BytesOf(mask.data()), bytes) != 1 ||
        written != bytes) {
      return OpenSslFailure("make a mask");
    }
    vector.Add(sign, first, mask);
  }
  return absl::OkStatus();
}

}  // namespace insitu
