// Reads the checks of one run under check_numerics.
#ifndef SERVER_COORDINATOR_NUMERICS_WATCH_H_
#define SERVER_COORDINATOR_NUMERICS_WATCH_H_

#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/planner.h"
#include "server/engine/non_finite.h"

namespace insitu {

// Does nothing unless the program asks for it. `values` has an entry for each
// of the graph's. Errors name the user's line.
class NumericsWatch {
 public:
  NumericsWatch(const Plan& plan, const v1::Program& program,
                v1::RunReport& report);

  // Once the node has run, and while its inputs are still there.
  absl::Status CheckLocal(const Node& node,
                          absl::Span<const Tensor> values) const;
  // For each site's part of a value, once a combiner has accepted it.
  void NotePart(const std::string& site, ValueId value,
                absl::Span<const Tensor> part);
  // Once all of the round's results are pooled.
  absl::Status CheckRound(const Round& round, absl::Span<const Tensor> values);

 private:
  // One flag of a node's checks together.
  struct Finding {
    bool is_set = false;
    std::set<std::string> sites;  // None for movable rows, and under masks.
  };

  Finding Find(const WatchedNode& watched, int flag,
               absl::Span<const Tensor> values) const;
  // "at north, south", "on the pool".
  std::string PlaceOf(const Round& round, const Node& node,
                      const Finding& finding) const;
  absl::Status CheckRows(const Round& round, const WatchedNode& watched,
                         absl::Span<const Tensor> values) const;
  absl::Status CheckReduction(const Round& round, const WatchedNode& watched,
                              absl::Span<const Tensor> values);
  absl::Status Produced(const Node& node, bool is_nan, const std::string& place,
                        const std::set<std::string>& sites = {}) const;
  void Warn(const Node& node, const std::string& text);

  const Graph& graph_;
  const v1::Program& program_;
  v1::RunReport& report_;
  const bool is_on_;
  // By check and flag, the sites that set it.
  std::map<std::pair<ValueId, int>, std::set<std::string>> sites_;
  // By a reduction's first output, what each site's part holds.
  std::map<ValueId, std::map<std::string, NonFinite>> parts_;
  bool has_warned_of_missing_ = false;
  bool has_warned_of_unchecked_ = false;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_NUMERICS_WATCH_H_
