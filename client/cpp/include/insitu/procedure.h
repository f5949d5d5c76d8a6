// The coordinator's procedures, such as glm and kmeans: see docs/procedures.md.
#ifndef INSITU_PROCEDURE_H_
#define INSITU_PROCEDURE_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "insitu/op.h"
#include "insitu/value.h"

namespace insitu::sdk {

// As in {"glm", R"({"response": "event", "terms": ["age"]})"}.
struct Procedure {
  std::string name;
  std::string options = "{}";  // A JSON object.
};

// A column of a computed table.
struct Column {
  std::string name;
  // Text, float64, or int64: integers, booleans, days or microseconds since
  // 1970.
  Tensor values;
  Tensor missing;  // bool
};

struct ProcedureResult {
  std::map<std::string, std::vector<Column>, std::less<>> tables;
  // The sites and rows behind the result, and its warnings.
  RunReport report;
  // What it was computed from, as JSON.
  std::string manifest;

  // kNotFound, with the names that there are, if there is no such column.
  absl::StatusOr<Tensor> Get(std::string_view table,
                             std::string_view column) const;
};

struct DryRun {
  struct Stage {
    std::string step;
    std::string hash;  // As `insitu approve` takes it.
    Strings sites;
    // Those of them whose policy asks for an approval.
    Strings approving_sites;
  };

  std::vector<Stage> stages;
  // Each step's instructions, with what would leave each site.
  std::string text;
  // If not empty, why more stages may follow.
  std::string incomplete;
};

}  // namespace insitu::sdk

#endif  // INSITU_PROCEDURE_H_
