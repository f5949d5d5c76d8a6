// The first pass over a CSV file, which checks its rows and notes their types.
#ifndef SERVER_DATA_CSV_SURVEY_H_
#define SERVER_DATA_CSV_SURVEY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/stop_token.h"
#include "server/data/csv_layout.h"
#include "server/data/csv_reader.h"
#include "server/data/csv_types.h"
#include "server/data/missing_codes.h"

namespace insitu {

struct SurveyedColumn {
  // As the file has it.
  std::string name;
  const MissingCodes* missing = nullptr;
  // Its cells may then have leading zeros.
  bool is_declared_number = false;
};

// What a pass over the whole file finds. Vectors are by position in a row.
struct Survey {
  int64_t rows = 0;
  std::vector<ColumnEvidence> evidence;
  // The line of the first cell that is text under either decimal mark, or 0.
  std::vector<int64_t> first_text_lines;
  // The start of that cell. It must reach no message.
  std::vector<std::string> first_texts;
  // The line of a cell that is like its column's name, or 0.
  int64_t recurring_name_line = 0;
  // The first column has no name and whole numbers alone, as R and pandas save
  // a row index.
  bool has_row_index = false;
  // The position of the first column with a name.
  int first_named = 0;
  // Rows, from 0, or -1: the first and the last with several words in that
  // column, and the last with any other cell.
  int64_t first_sentence_row = -1;
  int64_t last_sentence_row = -1;
  int64_t last_full_row = -1;
  // A cell of the last row is a word such as "Total".
  bool ends_with_total_label = false;
};

// Reads from the first row to the end.
absl::StatusOr<Survey> SurveyFile(CsvReader& reader, const CsvLayout& layout,
                                  const std::vector<SurveyedColumn>& columns,
                                  const StopToken& stop);

}  // namespace insitu

#endif  // SERVER_DATA_CSV_SURVEY_H_
