// The input of a procedure that takes some columns of numbers, or a matrix.
#ifndef SERVER_PROCEDURES_SUMMARIES_NUMERIC_INPUT_H_
#define SERVER_PROCEDURES_SUMMARIES_NUMERIC_INPUT_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/procedures/procedure.h"

namespace insitu::procedures {

struct NumericInput {
  Strings names;
  // float64 [rows, names], with NaN for a missing cell.
  Lazy matrix;
  // Its rows without a missing cell.
  Lazy complete;

  int64_t width() const { return std::ssize(names); }
};

// Reads the option `columns`. Without it, takes every column of numbers that
// has no declared levels, and warns of the others.
absl::StatusOr<NumericInput> ReadNumericInput(ProcedureCall& call,
                                              int64_t most_columns);

// Fails unless the option names columns of the input, each once.
absl::StatusOr<Strings> ReadColumnNames(const Input& input,
                                        const Option& option);

Lazy CountRows(Lazy array);
Lazy IsPresent(Lazy values);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_SUMMARIES_NUMERIC_INPUT_H_
