// What `codes`, `dates` and `types` make of one column's cells.
#ifndef SERVER_DATA_CELL_CONVERTER_H_
#define SERVER_DATA_CELL_CONVERTER_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "common/types/column.h"
#include "server/data/csv_cell.h"
#include "server/data/dataset.h"
#include "server/data/date_format.h"
#include "server/data/missing_codes.h"
#include "server/data/table_file.h"

namespace insitu {

// One column's entries of the settings. Each may be null.
struct ColumnRules {
  const Codes* codes = nullptr;
  const std::string* date_format = nullptr;
  const ColumnKind* type = nullptr;
};

class CellConverter {
 public:
  // `decimal_mark` is that of numbers in a column that is stored as text.
  // If it is not known, a cell with a comma is no number.
  static absl::StatusOr<CellConverter> Create(const ColumnSchema& stored,
                                              const ColumnRules& rules,
                                              MissingCodes missing,
                                              std::optional<char> decimal_mark);

  const ColumnSchema& schema() const { return schema_; }

  // Fills `to` from cells of the stored kind. A cell that the rules do not
  // allow becomes missing, and its row is appended to `faults`.
  void Convert(const Cells& from, Cells& to, std::vector<size_t>& faults) const;
  // What is wrong with such a cell, and the remedy.
  absl::Status Fault() const;

 private:
  // A code's meaning. Missing if `value` is kUsualMissing.
  struct Meaning {
    std::string text;
    CellValue value;
  };

  absl::Status SetCodes(const Codes& codes, const ColumnKind* type);
  CellValue Parse(std::string_view text) const;
  bool ConvertText(std::string_view text, Cells& to, size_t row) const;
  const Meaning* FindCode(std::string_view text) const;
  bool Store(const CellValue& value, Cells& to, size_t row) const;

  ColumnSchema stored_;
  ColumnSchema schema_;
  MissingCodes missing_;
  std::optional<char> decimal_mark_;
  std::optional<DateFormat> date_format_;
  absl::flat_hash_map<std::string, Meaning> codes_;
  // The spelling of each code that is a number or a boolean, by its value. It
  // is empty where codes of one value differ in meaning.
  absl::flat_hash_map<std::string, std::string> codes_by_value_;
};

}  // namespace insitu

#endif  // SERVER_DATA_CELL_CONVERTER_H_
