#include "server/runtime/trace/einsum.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace insitu::tracing {

Labels BatchLabels(int count) {
  Labels labels;
  for (int i = count; i > 0; --i) labels.push_back(static_cast<char>(i));
  return labels;
}

std::optional<Equation> EquationOf(const Step& step) {
  const std::vector<std::string> sides = absl::StrSplit(
      absl::StrReplaceAll(step.Attribute("equation").s(), {{" ", ""}}), "->");
  std::vector<Labels> terms = absl::StrSplit(sides[0], ',');
  if (sides.size() > 2 || terms.size() != step.inputs.size())
    return std::nullopt;
  std::optional<int> batch;
  std::string letters;
  for (int i = 0; i < step.input_count(); ++i) {
    const std::string named = absl::StrReplaceAll(terms[i], {{"...", ""}});
    if (!step.Has(i) || !step[i].shape ||
        !std::ranges::all_of(named, absl::ascii_isalpha)) {
      return std::nullopt;
    }
    letters += named;
    if (named != terms[i]) {
      const int count = step[i].rank() - static_cast<int>(named.size());
      if (batch.value_or(count) != count) return std::nullopt;
      batch = count;
      terms[i] = absl::StrReplaceAll(terms[i], {{"...", BatchLabels(count)}});
    }
    if (std::ssize(terms[i]) != step[i].rank()) return std::nullopt;
  }
  Labels output = BatchLabels(batch.value_or(0));
  if (sides.size() == 2) {
    return Equation{std::move(terms),
                    absl::StrReplaceAll(sides[1], {{"...", output}})};
  }
  // Implementations differ on where capitals sort.
  if (std::ranges::any_of(letters, absl::ascii_isupper)) return std::nullopt;
  for (char letter = 'a'; letter <= 'z'; ++letter) {
    if (std::ranges::count(letters, letter) == 1) output.push_back(letter);
  }
  return Equation{std::move(terms), std::move(output)};
}

}  // namespace insitu::tracing
