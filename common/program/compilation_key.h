#ifndef COMMON_PROGRAM_COMPILATION_KEY_H_
#define COMMON_PROGRAM_COMPILATION_KEY_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "insitu/v1/program.pb.h"

namespace insitu {

// Builds a cache key that two lists of instructions share only if they compile
// alike. It omits source locations, and numbers ids by their first use.
class CompilationKey {
 public:
  void AddText(std::string_view text);
  void AddNumber(uint64_t number);
  void AddId(uint64_t id);
  void AddMessage(const google::protobuf::MessageLite& message);
  void AddInstructions(
      const google::protobuf::RepeatedPtrField<v1::Instruction>& instructions);

  std::string Take() && { return std::move(key_); }

 private:
  std::string key_;
  absl::flat_hash_map<uint64_t, uint64_t> numbers_;
};

}  // namespace insitu

#endif  // COMMON_PROGRAM_COMPILATION_KEY_H_
