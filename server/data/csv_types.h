// Decides the types of a CSV file's columns from all of their cells.
#ifndef SERVER_DATA_CSV_TYPES_H_
#define SERVER_DATA_CSV_TYPES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/column.h"
#include "server/data/csv_cell.h"
#include "server/data/missing_codes.h"

namespace insitu {

// With the widest Arrow type of the kind.
ColumnSchema PlainSchema(std::string name, ColumnKind kind,
                         bool has_time_zone = false);

// The types of the cells seen in one column, under either decimal mark.
class ColumnEvidence {
 public:
  // `text` is a cell without spaces at its ends.
  void Add(std::string_view text, const MissingCodes& missing);

  ColumnKind Kind(char decimal_mark) const;
  ColumnSchema Schema(std::string name, char decimal_mark) const;
  bool Saw(CellType type, char decimal_mark) const;
  // Not even NA or the like was seen.
  bool IsEmpty() const { return with_point_.types == 0; }
  // Only text was seen, or missing cells.
  bool OnlyText(char decimal_mark) const;
  // The last number is about the sum of the others.
  bool EndsWithSum(char decimal_mark) const;

  // The column holds numbers under this mark, and text under the other.
  bool Needs(char decimal_mark) const;
  // It holds numbers under both, and cells such as 1.234 whose value depends on
  // the mark. `written` is the one in those cells.
  bool IsAmbiguous(char written) const;

 private:
  // The cells under one decimal mark.
  struct Reading {
    void Add(const CellValue& value, const MissingCodes& missing);

    // A set of CellType.
    uint32_t types = 0;
    double last = 0;
    double sum_before_last = 0;
  };

  const Reading& With(char decimal_mark) const {
    return decimal_mark == '.' ? with_point_ : with_comma_;
  }

  Reading with_point_;
  Reading with_comma_;
  bool saw_point_ = false;
  bool saw_comma_ = false;
};

// The one mark that the file's numbers call for, or an error that names the
// column in doubt.
absl::StatusOr<char> ChooseDecimalMark(
    const std::vector<ColumnEvidence>& columns,
    const std::vector<std::string>& names, char delimiter);

}  // namespace insitu

#endif  // SERVER_DATA_CSV_TYPES_H_
