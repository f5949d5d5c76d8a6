// Primitive ops and values written as NumPy users write them. Text from a peer
// is quoted, and so can pass for nothing else.
//
// An open input's description is made of these and is hashed, so a change to
// their form voids approvals.
#ifndef COMMON_APPROVALS_EXPRESSIONS_H_
#define COMMON_APPROVALS_EXPRESSIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "common/ops/attributes.h"
#include "common/ops/op_def.h"
#include "common/types/tensor.h"

namespace insitu {

struct Expression {
  // How tightly it holds together, from the loosest.
  enum class Binding : uint8_t { kLogic, kComparison, kSum, kProduct, kAtom };

  std::string text;
  Binding binding = Binding::kAtom;
};

// In double quotes, on one line, and without runs of spaces that could fake the
// start of one. What exceeds `max_bytes` becomes "...".
std::string QuotedText(std::string_view text,
                       size_t max_bytes = std::string_view::npos);
// A column's or a dataset's name: bare if it is a plain word.
std::string NameText(std::string_view name);

// The exact elements, in nested brackets. Absent if there are more than
// `max_elements`, or if they are of a type that our ops do not compute in.
std::optional<std::string> ElementsText(const Tensor& tensor,
                                        int64_t max_elements);

// "age > 18", "sum(x, axis=[0])". The call need not be valid.
Expression CallExpression(const OpDef& op, const Attributes& attributes,
                          absl::Span<const Expression> inputs);
// Which of a call's `count` outputs.
Expression OutputExpression(const OpDef& op, Expression call, int output,
                            int count);

}  // namespace insitu

#endif  // COMMON_APPROVALS_EXPRESSIONS_H_
