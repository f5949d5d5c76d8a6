#ifndef SERVER_PROCEDURES_OPTIONS_H_
#define SERVER_PROCEDURES_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/ops/attributes.h"

namespace google::protobuf {
class Value;
}  // namespace google::protobuf

namespace insitu::procedures {

// A view of a JSON value among a procedure's options. It may be absent, as null
// is. Errors name its place, such as "the option `terms[2].levels`". A getter
// without a fallback fails if the value is absent.
class Option {
 public:
  // `value` must outlive this and the views made from it.
  Option(const google::protobuf::Value* value, std::string path);

  bool given() const { return value_ != nullptr; }
  bool is_text() const;
  bool is_list() const;
  bool is_map() const;

  // Absent, unless this is a map that has the key.
  Option operator[](std::string_view key) const;
  // Fails if this is given, and is no map or has another key.
  absl::Status CheckKeys(absl::Span<const std::string_view> known) const;
  // In order of name; none unless this is a map.
  Strings Keys() const;

  absl::StatusOr<bool> Flag(bool fallback) const;
  absl::StatusOr<std::string> Text(
      std::optional<std::string> fallback = std::nullopt) const;
  // The first of `choices` is the fallback.
  absl::StatusOr<std::string> Choice(
      absl::Span<const std::string_view> choices) const;
  // These must be finite, and within the bounds, which are included.
  absl::StatusOr<double> Number(
      double low, double high,
      std::optional<double> fallback = std::nullopt) const;
  absl::StatusOr<int64_t> Integer(
      int64_t low, int64_t high,
      std::optional<int64_t> fallback = std::nullopt) const;
  // Text, a number or a boolean, spelled as in insitu::Levels.
  absl::StatusOr<std::string> Level() const;

  // In these, an absent value is an empty list, and a lone value a list of one.
  std::vector<Option> Items() const;
  absl::StatusOr<Strings> Texts() const;
  absl::StatusOr<Strings> LevelNames() const;
  // Infinities pass, and NaN does not.
  absl::StatusOr<std::vector<double>> Numbers() const;

  // A PlanError: "the option `k` " and then `problem`.
  absl::Status Error(std::string_view problem) const;

 private:
  const google::protobuf::Value* value_;
  std::string path_;
};

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_OPTIONS_H_
