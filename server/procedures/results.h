#ifndef SERVER_PROCEDURES_RESULTS_H_
#define SERVER_PROCEDURES_RESULTS_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "common/ops/attributes.h"
#include "common/types/value.h"

namespace insitu::procedures {

// A named table, built column by column. All columns must be equally long.
class ResultTable {
 public:
  explicit ResultTable(std::string name) : name_(std::move(name)) {}

  // NaN is a missing cell.
  ResultTable& Numbers(std::string column, absl::Span<const double> values);
  ResultTable& Integers(std::string column, absl::Span<const int64_t> values);
  ResultTable& Texts(std::string column, const Strings& values);
  ResultTable& Flags(std::string column, const std::vector<bool>& values);

  const std::string& name() const { return name_; }
  const Table& table() const { return table_; }

 private:
  ResultTable& Add(std::string column, ColumnKind kind, Tensor values);

  std::string name_;
  Table table_;
};

// The one that people want to see comes first. Single figures are the columns
// of a table "summary" with one row.
using Results = std::vector<ResultTable>;

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_RESULTS_H_
