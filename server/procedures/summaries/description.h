// What `describe` has found, and the tables that it makes of that.
#ifndef SERVER_PROCEDURES_SUMMARIES_DESCRIPTION_H_
#define SERVER_PROCEDURES_SUMMARIES_DESCRIPTION_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "server/procedures/procedure.h"
#include "server/procedures/summaries/tallies.h"

namespace insitu::procedures {

// min, q25, median, q75 and max. NaN where one is left out.
using FiveNumbers = std::array<double, 5>;

struct DescribedColumn {
  enum class Kind : uint8_t { kNumbers, kCategories, kPresence };

  InputColumn column;
  Kind kind = Kind::kNumbers;
  Strings levels;
  // Then it has no tallies, and Description::omitted says why.
  bool is_left_out = false;
  // All rows together, and then each group.
  std::vector<GroupTally> tallies;
  // Likewise, or empty.
  std::vector<FiveNumbers> order_statistics;
};

struct Omission {
  // Empty if it holds for all columns.
  std::string column;
  std::string what;
  std::string reason;
};

struct Description {
  // Without groups there are no levels.
  bool has_groups = false;
  Strings group_levels;
  // All rows together, and then each group. Empty if the sites refused.
  std::vector<GroupTally> sizes;
  std::vector<DescribedColumn> columns;
  std::vector<Omission> omitted;
};

// "statistics", "groups" and "omitted", as in docs/summaries.md.
Results TablesOf(const Description& description);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_SUMMARIES_DESCRIPTION_H_
