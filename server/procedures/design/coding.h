// Which columns a model's terms need, so that none is redundant by
// construction. The rules, the order and the names are patsy's, with treatment
// coding.
#ifndef SERVER_PROCEDURES_DESIGN_CODING_H_
#define SERVER_PROCEDURES_DESIGN_CODING_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/procedures/design/terms.h"

namespace insitu::procedures {

// A column of a numeric factor, or the indicator of one level of a categorical
// one.
struct ColumnPart {
  size_t factor = 0;
  std::string column;
  std::optional<size_t> level;
};

// The product of its parts. The intercept has none.
struct DesignColumn {
  std::string name;
  std::vector<ColumnPart> parts;
};

// The factors' levels must be resolved. The names differ, and an intercept
// comes first.
absl::StatusOr<std::vector<DesignColumn>> CodeTerms(const Terms& terms,
                                                    bool intercept);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_DESIGN_CODING_H_
