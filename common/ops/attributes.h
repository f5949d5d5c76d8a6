#ifndef COMMON_OPS_ATTRIBUTES_H_
#define COMMON_OPS_ATTRIBUTES_H_

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "common/types/dtype.h"

namespace insitu {

using Ints = std::vector<int64_t>;
using Strings = std::vector<std::string>;
using Attribute =
    std::variant<bool, int64_t, double, std::string, DType, Ints, Strings>;

// In the order of Attribute's alternatives.
enum class AttributeType : uint8_t {
  kBool,
  kInt,
  kFloat,
  kString,
  kDType,
  kInts,
  kStrings,
};

// An op's arguments other than its inputs.
class Attributes {
 public:
  using Entries = std::map<std::string, Attribute, std::less<>>;

  Attributes() = default;
  Attributes(std::initializer_list<Entries::value_type> entries);

  void Set(std::string_view name, Attribute value);
  const Entries& entries() const { return entries_; }

  // Null if absent. Types were checked against the op when it was decoded.
  template <typename T>
  const T* Find(std::string_view name) const {
    return std::get_if<T>(FindAny(name));
  }
  template <typename T>
  T Get(std::string_view name, const T& fallback = T()) const {
    const T* found = Find<T>(name);
    return found != nullptr ? *found : fallback;
  }

  // "axis=[0], keepdims=true". Different attributes give different texts.
  std::string Text() const;

 private:
  const Attribute* FindAny(std::string_view name) const;

  Entries entries_;
};

}  // namespace insitu

#endif  // COMMON_OPS_ATTRIBUTES_H_
