#include "common/approvals/expressions.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/approvals/approval_hash.h"
#include "utf8_validity.h"

namespace insitu {
namespace {

using Binding = Expression::Binding;

struct Infix {
  std::string_view op;
  std::string_view symbol;
  Binding binding;
};

constexpr std::array<Infix, 15> kInfixes = {{
    {"logical_and", "and", Binding::kLogic},
    {"logical_or", "or", Binding::kLogic},
    {"bitwise_and", "&", Binding::kLogic},
    {"bitwise_or", "|", Binding::kLogic},
    {"less", "<", Binding::kComparison},
    {"less_equal", "<=", Binding::kComparison},
    {"greater", ">", Binding::kComparison},
    {"greater_equal", ">=", Binding::kComparison},
    {"equal", "==", Binding::kComparison},
    {"not_equal", "!=", Binding::kComparison},
    {"add", "+", Binding::kSum},
    {"subtract", "-", Binding::kSum},
    {"multiply", "*", Binding::kProduct},
    {"divide", "/", Binding::kProduct},
    {"matmul", "@", Binding::kProduct},
}};

// A column of such a name would read as a value or an operator.
constexpr std::array<std::string_view, 8> kReservedWords = {
    "true", "false", "nan", "inf", "and", "or", "over", "where"};

std::string WithoutSpaceRuns(std::string_view text) {
  return absl::StrReplaceAll(text, {{"  ", " \\x20"}});
}

std::string Enclosed(const Expression& operand, bool needs_brackets) {
  return needs_brackets ? absl::StrCat("(", operand.text, ")") : operand.text;
}

Expression InfixExpression(const Infix& infix, const Expression& left,
                           const Expression& right) {
  // Readers disagree on how `&` and comparisons bind, so these get brackets.
  const Binding bare = std::max(infix.binding, Binding::kSum);
  const bool brackets_right =
      right.binding < bare || right.binding == infix.binding;
  return {absl::StrCat(Enclosed(left, left.binding < bare), " ", infix.symbol,
                       " ", Enclosed(right, brackets_right)),
          infix.binding};
}

Expression ReadExpression(const Attributes& attributes) {
  const auto form = attributes.Get<std::string>("form");
  Strings names;
  for (const std::string& name : attributes.Get<Strings>("columns")) {
    names.push_back(NameText(name));
  }
  const std::string list = absl::StrJoin(names, ", ");
  if (names.size() == 1 && (form == "vector" || form == "strings")) {
    return {list};
  }
  if (form == "complete") {
    return {names.empty() ? "every_row()" : "not_missing(" + list + ")"};
  }
  return {absl::StrCat(NameText(form), "(", list, ")")};
}

template <typename T>
void AppendElement(const T& element, std::string& out) {
  if constexpr (std::is_same_v<T, std::string>) {
    out += QuotedText(element);
  } else if constexpr (std::is_same_v<T, bool>) {
    out += element ? "true" : "false";
  } else if constexpr (std::is_same_v<T, _Float16>) {
    AppendElement(static_cast<float>(element), out);
  } else {
    // The shortest text that reads back as the same number.
    std::array<char, 32> digits{};
    out.append(
        digits.data(),
        std::to_chars(digits.data(), digits.data() + digits.size(), element)
            .ptr);
  }
}

// Takes the elements from the front of `rest`.
void AppendNested(Dims shape, absl::Span<const std::string>& rest,
                  std::string& out) {
  if (shape.empty()) {
    out += rest.front();
    rest.remove_prefix(1);
    return;
  }
  out += '[';
  for (int64_t i = 0; i < shape[0]; ++i) {
    if (i > 0) out += ", ";
    AppendNested(shape.subspan(1), rest, out);
  }
  out += ']';
}

}  // namespace

std::string QuotedText(std::string_view text, size_t max_bytes) {
  const bool is_utf8 = utf8_range::IsStructurallyValid(text);
  std::string_view kept = text.substr(0, max_bytes);
  if (is_utf8) kept = kept.substr(0, utf8_range::SpanStructurallyValid(kept));
  return absl::StrCat("\"",
                      WithoutSpaceRuns(is_utf8 ? absl::Utf8SafeCEscape(kept)
                                               : absl::CHexEscape(kept)),
                      kept.size() < text.size() ? "\"..." : "\"");
}

std::string NameText(std::string_view name) {
  const bool is_word =
      !name.empty() && !absl::ascii_isdigit(name[0]) &&
      std::ranges::all_of(
          name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; }) &&
      std::ranges::count(kReservedWords, name) == 0;
  return is_word ? std::string(name) : "name(" + QuotedText(name) + ")";
}

std::optional<std::string> ElementsText(const Tensor& tensor,
                                        int64_t max_elements) {
  if (tensor.size() == 0) return "[]";
  if (tensor.size() > max_elements) return std::nullopt;
  const absl::StatusOr<Tensor> dense = tensor.Contiguous();
  if (!dense.ok()) return std::nullopt;
  Strings elements;
  auto write = [&]<typename T>() {
    for (const T& element : dense->elements<T>()) {
      AppendElement(element, elements.emplace_back());
    }
  };
  if (!VisitArithmetic(tensor.dtype(), write) &&
      !VisitAmong<std::string, _Float16>(tensor.dtype(), write)) {
    return std::nullopt;
  }
  std::string text;
  absl::Span<const std::string> rest = elements;
  AppendNested(tensor.shape(), rest, text);
  return text;
}

Expression CallExpression(const OpDef& op, const Attributes& attributes,
                          absl::Span<const Expression> inputs) {
  if (op.reads_dataset) return ReadExpression(attributes);
  const auto* infix = std::ranges::find(kInfixes, op.name, &Infix::op);
  if (infix != kInfixes.end() && inputs.size() == 2 &&
      attributes.entries().empty()) {
    return InfixExpression(*infix, inputs[0], inputs[1]);
  }
  Strings arguments;
  for (const Expression& input : inputs) arguments.push_back(input.text);
  Attributes shown = attributes;
  if (op.runs_model) {
    shown.Set("model",
              std::string(ShortHash(attributes.Get<std::string>("model"))));
  }
  if (!shown.entries().empty()) {
    arguments.push_back(WithoutSpaceRuns(shown.Text()));
  }
  return {absl::StrCat(op.name, "(", absl::StrJoin(arguments, ", "), ")")};
}

Expression OutputExpression(const OpDef& op, Expression call, int output,
                            int count) {
  if (count == 1) return call;
  if (op.variadic_outputs || output >= std::ssize(op.outputs)) {
    return {absl::StrCat(call.text, "[", output, "]")};
  }
  return {absl::StrCat(call.text, ".", op.outputs[output])};
}

}  // namespace insitu
