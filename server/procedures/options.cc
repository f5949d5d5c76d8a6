#include "server/procedures/options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "google/protobuf/struct.pb.h"

namespace insitu::procedures {
namespace {

using Json = google::protobuf::Value;

template <typename T>
absl::StatusOr<T> FallbackOf(const Option& absent, std::optional<T> fallback) {
  if (fallback) return *std::move(fallback);
  return absent.Error("is needed");
}

}  // namespace

Option::Option(const Json* value, std::string path)
    : value_(value == nullptr || value->has_null_value() ||
                     value->kind_case() == Json::KIND_NOT_SET
                 ? nullptr
                 : value),
      path_(std::move(path)) {}

bool Option::is_text() const { return given() && value_->has_string_value(); }
bool Option::is_list() const { return given() && value_->has_list_value(); }
bool Option::is_map() const { return given() && value_->has_struct_value(); }

Option Option::operator[](std::string_view key) const {
  const Json* member = nullptr;
  if (is_map()) {
    const auto& fields = value_->struct_value().fields();
    if (auto found = fields.find(key); found != fields.end()) {
      member = &found->second;
    }
  }
  return {member, absl::StrCat(path_, path_.empty() ? "" : ".", key)};
}

Strings Option::Keys() const {
  Strings keys;
  if (!is_map()) return keys;
  for (const auto& field : value_->struct_value().fields()) {
    keys.push_back(field.first);
  }
  std::ranges::sort(keys);
  return keys;
}

absl::Status Option::CheckKeys(absl::Span<const std::string_view> known) const {
  if (given() && !is_map()) return Error("must be a map");
  for (const std::string& key : Keys()) {
    if (std::ranges::count(known, key) > 0) continue;
    return (*this)[key].Error(absl::StrCat("does not exist; the options are ",
                                           absl::StrJoin(known, ", ")));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Option::Flag(bool fallback) const {
  if (!given()) return fallback;
  if (!value_->has_bool_value()) return Error("must be true or false");
  return value_->bool_value();
}

absl::StatusOr<std::string> Option::Text(
    std::optional<std::string> fallback) const {
  if (!given()) return FallbackOf(*this, std::move(fallback));
  if (!is_text()) return Error("must be text");
  return value_->string_value();
}

absl::StatusOr<std::string> Option::Choice(
    absl::Span<const std::string_view> choices) const {
  if (!given()) return std::string(choices[0]);
  if (is_text() && std::ranges::count(choices, value_->string_value()) > 0) {
    return value_->string_value();
  }
  return Error(absl::StrCat("must be one of ", absl::StrJoin(choices, ", ")));
}

absl::StatusOr<double> Option::Number(double low, double high,
                                      std::optional<double> fallback) const {
  if (!given()) return FallbackOf(*this, fallback);
  const double number = value_->number_value();
  if (value_->has_number_value() && std::isfinite(number) && number >= low &&
      number <= high) {
    return number;
  }
  return Error(high >= std::numeric_limits<double>::max()
                   ? absl::StrCat("must be a finite number, from ", low, " up")
                   : absl::StrCat("must be a number from ", low, " to ", high));
}

absl::StatusOr<int64_t> Option::Integer(int64_t low, int64_t high,
                                        std::optional<int64_t> fallback) const {
  if (!given()) return FallbackOf(*this, fallback);
  // Beyond this, JSON's numbers skip integers.
  constexpr int64_t kExact = int64_t{1} << 53;
  low = std::max(low, -kExact);
  high = std::min(high, kExact);
  const absl::StatusOr<double> number =
      Number(static_cast<double>(low), static_cast<double>(high));
  if (number.ok() && *number == std::trunc(*number)) {
    return static_cast<int64_t>(*number);
  }
  return Error(absl::StrCat("must be a whole number from ", low, " to ", high));
}

absl::StatusOr<std::string> Option::Level() const {
  if (is_text()) return value_->string_value();
  if (given() && value_->has_bool_value()) {
    return value_->bool_value() ? "True" : "False";
  }
  if (!given() || !value_->has_number_value() ||
      std::isnan(value_->number_value())) {
    return Error("must be text, a number or a boolean");
  }
  // Adding zero turns -0 into 0.
  const double number = value_->number_value() + 0.0;
  std::array<char, 32> digits = {};
  char* const end = digits.data() + digits.size();
  const bool is_whole = number == std::trunc(number) && std::abs(number) < 1e18;
  return std::string(
      digits.data(),
      is_whole
          ? std::to_chars(digits.data(), end, static_cast<int64_t>(number)).ptr
          : std::to_chars(digits.data(), end, number).ptr);
}

std::vector<Option> Option::Items() const {
  if (!given()) return {};
  if (!is_list()) return {*this};
  std::vector<Option> items;
  for (const Json& item : value_->list_value().values()) {
    items.emplace_back(&item, absl::StrCat(path_, "[", items.size(), "]"));
  }
  return items;
}

absl::StatusOr<Strings> Option::Texts() const {
  Strings texts;
  for (const Option& item : Items()) {
    ASSIGN_OR_RETURN(texts.emplace_back(), item.Text());
  }
  return texts;
}

absl::StatusOr<Strings> Option::LevelNames() const {
  Strings names;
  for (const Option& item : Items()) {
    ASSIGN_OR_RETURN(names.emplace_back(), item.Level());
  }
  return names;
}

absl::StatusOr<std::vector<double>> Option::Numbers() const {
  std::vector<double> numbers;
  for (const Option& item : Items()) {
    if (!item.given() || !item.value_->has_number_value() ||
        std::isnan(item.value_->number_value())) {
      return item.Error("must be a number");
    }
    numbers.push_back(item.value_->number_value());
  }
  return numbers;
}

absl::Status Option::Error(std::string_view problem) const {
  return PlanError("the option `", path_, "` ", problem);
}

}  // namespace insitu::procedures
