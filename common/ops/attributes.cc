#include "common/ops/attributes.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace insitu {
namespace {

std::string TextOf(bool value) { return value ? "true" : "false"; }
std::string TextOf(int64_t value) { return absl::StrCat(value); }
std::string TextOf(double value) { return absl::StrFormat("%.17g", value); }
std::string TextOf(DType value) { return std::string(NameOf(value)); }
std::string TextOf(const std::string& value) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(value), "\"");
}
template <typename T>
std::string TextOf(const std::vector<T>& values) {
  std::string text = "[";
  for (const T& value : values) {
    absl::StrAppend(&text, text.size() > 1 ? ", " : "", TextOf(value));
  }
  return text + "]";
}

}  // namespace

Attributes::Attributes(std::initializer_list<Entries::value_type> entries)
    : entries_(entries) {}

void Attributes::Set(std::string_view name, Attribute value) {
  entries_.insert_or_assign(std::string(name), std::move(value));
}

const Attribute* Attributes::FindAny(std::string_view name) const {
  auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : &found->second;
}

std::string Attributes::Text() const {
  std::string text;
  for (const auto& [name, value] : entries_) {
    absl::StrAppend(
        &text, text.empty() ? "" : ", ", name, "=",
        std::visit([](const auto& held) { return TextOf(held); }, value));
  }
  return text;
}

}  // namespace insitu
