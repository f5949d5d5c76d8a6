// The option `terms`, checked against the input's columns.
#ifndef SERVER_PROCEDURES_DESIGN_TERMS_H_
#define SERVER_PROCEDURES_DESIGN_TERMS_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/procedures/procedure.h"

namespace insitu::procedures {

inline constexpr size_t kMaxDesignColumns = 2000;

struct Factor {
  std::string label;
  // A factor has one of these. A basis is numbers, such as those of a spline.
  std::string column;
  Strings basis;
  bool is_categorical = false;
  // As the option gives them, until ResolveLevels.
  Strings levels;
  std::optional<std::string> reference;

  bool operator==(const Factor&) const = default;
};

// The positions of its factors, none twice. The intercept has none.
using Term = std::vector<size_t>;

struct Terms {
  // Their labels differ.
  std::vector<Factor> factors;
  std::vector<Term> terms;
};

absl::StatusOr<Terms> ReadTerms(const ProcedureCall& call);

// Gives each categorical factor its levels in `rows`, and a reference that is
// one of them.
absl::Status ResolveLevels(ProcedureCall& call, Lazy rows,
                           std::vector<Factor>& factors);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_DESIGN_TERMS_H_
