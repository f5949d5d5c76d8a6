#include "common/base/errors.h"

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace insitu {
namespace {

constexpr std::string_view kRule = "insitu/rule";
constexpr std::string_view kSites = "insitu/sites";
constexpr std::string_view kInstruction = "insitu/instruction";
constexpr std::string_view kOperand = "insitu/operand";
constexpr std::string_view kColumn = "insitu/column";
constexpr std::string_view kStack = "insitu/stack";

void SetText(absl::Status& status, std::string_view key,
             std::string_view text) {
  if (!text.empty()) status.SetPayload(key, absl::Cord(text));
}

void SetNumber(absl::Status& status, std::string_view key,
               std::optional<int64_t> number) {
  if (number) SetText(status, key, absl::StrCat(*number));
}

std::string GetText(const absl::Status& status, std::string_view key) {
  return std::string(status.GetPayload(key).value_or(absl::Cord()));
}

std::optional<int64_t> GetNumber(const absl::Status& status,
                                 std::string_view key) {
  int64_t number = 0;
  if (!absl::SimpleAtoi(GetText(status, key), &number)) return std::nullopt;
  return number;
}

}  // namespace

absl::Status WithDetail(absl::Status status, const ErrorDetail& detail) {
  SetText(status, kRule, detail.rule);
  // Site names hold no control characters.
  SetText(status, kSites, absl::StrJoin(detail.sites, "\n"));
  SetNumber(status, kInstruction, detail.instruction);
  SetNumber(status, kOperand, detail.operand);
  SetNumber(status, kColumn, detail.column);
  SetText(status, kStack, detail.stack);
  return status;
}

ErrorDetail DetailOf(const absl::Status& status) {
  return {
      .rule = GetText(status, kRule),
      .sites = absl::StrSplit(GetText(status, kSites), '\n', absl::SkipEmpty()),
      .instruction = GetNumber(status, kInstruction),
      .operand = GetNumber(status, kOperand),
      .column = GetNumber(status, kColumn),
      .stack = GetText(status, kStack)};
}

absl::Status WithPrefix(const absl::Status& status, std::string_view prefix) {
  if (status.ok() || prefix.empty()) return status;
  return WithDetail(
      absl::Status(status.code(), absl::StrCat(prefix, ": ", status.message())),
      DetailOf(status));
}

}  // namespace insitu
