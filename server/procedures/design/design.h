// A model's terms as a matrix, coded and labelled as by patsy.
#ifndef SERVER_PROCEDURES_DESIGN_DESIGN_H_
#define SERVER_PROCEDURES_DESIGN_DESIGN_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "server/procedures/procedure.h"

namespace insitu::procedures {

enum class Intercept : uint8_t {
  kByOption,  // The option `intercept`, true by default.
  kAbsorbed,  // Terms are coded as if there were one, but it has no column.
};

struct Design {
  // The input's rows that have every term and every other needed column.
  Lazy rows;
  // float64 [rows, names]. A refusal calls each column by its name.
  Lazy matrix;
  Strings names;
  // Then it is the first column.
  bool has_intercept = false;
  // Set if there is an intercept and another column: those other columns. They
  // can often be read where they lie, while `matrix` is a copy.
  std::optional<Lazy> without_intercept;
  // The number of the input's rows, those with a missing cell included.
  Lazy input_rows;
  // The table "design", from which a client can build the same columns again.
  ResultTable coding{"design"};
};

// Reads the options `terms` and `intercept`. It runs a step only to find levels
// that nobody has declared.
absl::StatusOr<Design> BuildDesign(ProcedureCall& call,
                                   const Strings& also_needed,
                                   Intercept intercept);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_DESIGN_DESIGN_H_
