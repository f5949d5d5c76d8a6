#ifndef SERVER_DATA_MISSING_CODES_H_
#define SERVER_DATA_MISSING_CODES_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/column.h"
#include "server/data/csv_cell.h"
#include "server/data/dataset.h"
#include "server/data/table_file.h"

namespace insitu {

// What the `missing` option declares for one column.
class MissingCodes {
 public:
  // One for each of `names`. Fails if the option names another column.
  static absl::StatusOr<std::vector<MissingCodes>> ForColumns(
      const DatasetOptions& options, const std::vector<std::string>& names);

  bool CoversText(std::string_view text) const {
    return std::ranges::find(texts_, text) != texts_.end();
  }
  bool CoversValue(const CellValue& value) const;

  // For a column stored in less than double precision, where -99.9 is not
  // quite -99.9.
  void RoundTo(const ColumnSchema& column);

  // Makes the covered cells missing.
  void Apply(ColumnKind kind, Cells& cells) const;

 private:
  void Add(const std::string& spelling);

  std::vector<std::string> texts_;
  std::vector<CellValue> values_;
};

}  // namespace insitu

#endif  // SERVER_DATA_MISSING_CODES_H_
