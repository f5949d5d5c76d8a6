// The quartiles and extremes of `describe`, as far as the sites allow them.
#ifndef SERVER_PROCEDURES_SUMMARIES_ORDER_STATISTICS_H_
#define SERVER_PROCEDURES_SUMMARIES_ORDER_STATISTICS_H_

#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "server/procedures/summaries/description.h"
#include "server/procedures/summaries/quantile_search.h"

namespace insitu::procedures {

class OrderStatistics {
 public:
  // `description` must outlive this, and keep its columns.
  OrderStatistics(ProcedureCall& call, Description& description)
      : call_(call), description_(description) {}

  // Declares the steps that every site's policy permits, and notes the others.
  absl::Status Declare(Lazy table, const Categories& groups);
  // Once the columns have their tallies.
  absl::Status Run();

 private:
  bool IsAllowed(std::string_view permission, const char* what);
  // For each column and each of its tallies, whether it has enough rows.
  std::vector<bool> ChooseGroups();
  FiveNumbers& At(size_t position);

  ProcedureCall& call_;
  Description& description_;
  std::vector<DescribedColumn*> columns_;
  // For each column: all rows, and then each group, if there are groups.
  int64_t width_ = 1;
  std::optional<QuantileSearch> quartiles_;
  std::optional<Step> extremes_;
};

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_SUMMARIES_ORDER_STATISTICS_H_
