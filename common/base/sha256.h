#ifndef COMMON_BASE_SHA256_H_
#define COMMON_BASE_SHA256_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace insitu {

// The 32 bytes of the digest.
std::string Sha256(std::string_view bytes);
// In lower-case hexadecimal.
std::string Sha256Hex(std::string_view bytes);
// Whether it has the form of what Sha256Hex gives.
bool IsSha256Hex(std::string_view text);

// Joins fields so that no two lists of them give the same bytes, for hashing
// or signing. Stored hashes depend on this form.
class Fields {
 public:
  // `purpose` keeps one use's bytes from passing for another's.
  explicit Fields(std::string_view purpose) { Add(purpose); }

  Fields& Add(std::string_view text);
  Fields& Add(uint64_t number);

  const std::string& bytes() const { return bytes_; }
  std::string Digest() const { return Sha256(bytes_); }

 private:
  std::string bytes_;
};

}  // namespace insitu

#endif  // COMMON_BASE_SHA256_H_
