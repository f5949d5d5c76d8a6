#include "common/base/sha256.h"

#include <openssl/sha.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace insitu {

std::string Sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

std::string Sha256Hex(std::string_view bytes) {
  return absl::BytesToHexString(Sha256(bytes));
}

bool IsSha256Hex(std::string_view text) {
  return text.size() == 2 * size_t{SHA256_DIGEST_LENGTH} &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Fields& Fields::Add(std::string_view text) {
  absl::StrAppend(&bytes_, text.size(), ":", text);
  return *this;
}

Fields& Fields::Add(uint64_t number) {
  absl::StrAppend(&bytes_, number, ",");
  return *this;
}

}  // namespace insitu
