// A procedure is a function that declares steps, runs them, and makes tables of
// what they give. It has no way to the rows but those programs, so the sites
// need not know of it.
#ifndef SERVER_PROCEDURES_PROCEDURE_H_
#define SERVER_PROCEDURES_PROCEDURE_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/ops/levels.h"
#include "common/types/value.h"
#include "server/procedures/options.h"
#include "server/procedures/recording.h"
#include "server/procedures/results.h"

namespace insitu::procedures {

struct InputColumn {
  std::string name;
  ColumnKind kind = ColumnKind::kFloat;
  LevelsRef levels;
};

// What the sites behind the input have declared. Only they enforce it.
struct SitePolicy {
  std::string site;
  bool is_public = false;
  int64_t min_rows = 0;
  int64_t min_cell = 0;
  Strings allow;
};

struct Input {
  Lazy value;
  // Otherwise it is a matrix, whose columns are called "0", "1" and so on.
  bool is_table = true;
  std::vector<InputColumn> columns;
  // In order of name. None for movable data.
  std::vector<SitePolicy> sites;
  // Then only reductions with an additive form are released.
  bool secure_aggregation = false;

  // A DataError that suggests a name, if there is no such column.
  absl::StatusOr<InputColumn> Find(const std::string& name) const;
  // The name that the option holds, if that column has numbers or booleans.
  absl::StatusOr<std::string> NumericColumn(const Option& option) const;
  // The sites that would refuse an op that needs this permission.
  Strings SitesWithout(std::string_view permission) const;
};

struct Step {
  int index = -1;
};

// Whether the result is said to rest on the rows that a step covers. It rests
// on the most that any such step did, at each site.
enum class StepRows : uint8_t { kBehindResult, kAuxiliary };

struct StepResult {
  // One for each output. Tensors are contiguous.
  std::vector<Value> values;
  // They reach the analyst only through ProcedureCall::Warn.
  Strings warnings;

  // The output must be of that kind; for Number, one float64 or int64.
  const Tensor& tensor(int output) const;
  const Table& table(int output) const;
  double Number(int output) const;
};

// For the job's own thread.
class ProcedureCall {
 public:
  virtual ~ProcedureCall() = default;

  virtual const Input& input() const = 0;
  // Its keys are among those of the ProcedureDef.
  virtual Option options() const = 0;

  // A dry run lists the steps that were declared before the first Run, and a
  // site that has not approved one is shown all that are declared. So declare
  // every step that may be needed before running any.
  virtual Step Declare(std::string name, const std::vector<Lazy>& outputs,
                       StepRows rows) = 0;
  Step Declare(std::string name, const std::vector<Lazy>& outputs) {
    return Declare(std::move(name), outputs, StepRows::kBehindResult);
  }
  // For where that cannot be done: says why, and what would help.
  virtual void MoreStepsFollow(std::string why) = 0;

  // Blocks for the step's round trips. `parameters` has a value for each one
  // that the step uses. Return any error as it is, unless it is a refusal
  // (PERMISSION_DENIED) that the procedure can do without: that is how a dry
  // run ends, and how the call starts over if a file has changed.
  virtual absl::StatusOr<StepResult> Run(
      Step step, const std::map<std::string, Tensor>& parameters) = 0;
  absl::StatusOr<StepResult> Run(Step step) { return Run(step, {}); }

  // For progress: the most Runs that are still to come.
  virtual void ExpectRuns(int most) = 0;
  // Something that the analyst must know about the result.
  virtual void Warn(std::string warning) = 0;
  // OK while the work should go on. Run checks it too.
  virtual absl::Status CheckStop() const = 0;
};

struct ProcedureDef {
  std::string_view name;
  std::vector<std::string_view> options;
  // Its errors get the user's line and its name put in front.
  absl::StatusOr<Results> (*run)(ProcedureCall&) = nullptr;
  bool takes_matrix = false;
};

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_PROCEDURE_H_
