#include "server/data/csv_survey.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/base/errors.h"
#include "server/data/csv_cell.h"
#include "server/data/problem.h"

namespace insitu {
namespace {

// Enough for any date.
constexpr size_t kMaxKeptText = 64;

// Identifiers such as P017 and P018 count as alike.
bool AlikeButForDigits(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](char x, char y) {
    return x == y || (absl::ascii_isdigit(x) && absl::ascii_isdigit(y));
  });
}

bool IsTotalLabel(std::string_view text) {
  constexpr std::array<std::string_view, 9> kLabels = {
      "total",  "totals", "grand total", "sum",  "summe",
      "gesamt", "totale", "totaal",      "somme"};
  absl::ConsumeSuffix(&text, ":");
  return std::ranges::any_of(kLabels, [&](std::string_view label) {
    return absl::EqualsIgnoreCase(text, label);
  });
}

// A stray word is reported later, and must not hide which decimal mark the
// other cells have.
std::string AsDeclaredNumber(std::string_view text) {
  std::string plain = WithoutLeadingZeros(text);
  const bool is_word = ParseCell(plain, '.').type == CellType::kText &&
                       ParseCell(plain, ',').type == CellType::kText;
  return is_word ? "NA" : plain;
}

absl::Status SurveyColumn(CsvReader& reader, int64_t rows_before, int position,
                          const SurveyedColumn& column, Survey& survey) {
  const std::string& name = column.name;
  const std::vector<CsvCell>& cells = reader.Column(position);
  ColumnEvidence& evidence = survey.evidence[position];
  int64_t& first_text_line = survey.first_text_lines[position];
  for (int64_t row = 0; row < std::ssize(cells); ++row) {
    const std::string_view text = TrimSpaces(cells[row].text);
    if (text.empty()) continue;
    if (name.empty()) {
      if (position == 0 && survey.first_named == 1 &&
          std::ranges::all_of(text, absl::ascii_isdigit)) {
        survey.has_row_index = true;
        continue;
      }
      return AtLine(
          reader.LineOfRow(row),
          DataError("column ", position + 1,
                    " has values but an empty name. Set `skip_rows` if a title "
                    "comes before the header; else name it, or give all names "
                    "in `columns` and drop the header with `skip_rows`"));
    }
    if (survey.recurring_name_line == 0 && AlikeButForDigits(text, name)) {
      survey.recurring_name_line = reader.LineOfRow(row);
    }
    if (position != survey.first_named) {
      survey.last_full_row = std::max(survey.last_full_row, rows_before + row);
    } else if (absl::StrContains(text, ' ') &&
               !column.missing->CoversText(text) &&
               ParseCell(text, '.').type == CellType::kText) {
      survey.last_sentence_row = rows_before + row;
      if (survey.first_sentence_row < 0) {
        survey.first_sentence_row = survey.last_sentence_row;
      }
    }
    if (column.is_declared_number) {
      evidence.Add(AsDeclaredNumber(text), *column.missing);
    } else {
      evidence.Add(text, *column.missing);
    }
    if (first_text_line == 0 && evidence.Saw(CellType::kText, '.') &&
        evidence.Saw(CellType::kText, ',')) {
      first_text_line = reader.LineOfRow(row);
      survey.first_texts[position] = text.substr(0, kMaxKeptText);
    }
  }
  survey.ends_with_total_label |= IsTotalLabel(cells.back().text);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Survey> SurveyFile(CsvReader& reader, const CsvLayout& layout,
                                  const std::vector<SurveyedColumn>& columns,
                                  const StopToken& stop) {
  Survey survey;
  survey.evidence.resize(layout.width());
  survey.first_text_lines.resize(layout.width());
  survey.first_texts.resize(layout.width());
  while (survey.first_named < layout.width() &&
         layout.names[survey.first_named].empty()) {
    ++survey.first_named;
  }
  for (int64_t rows_before = 0;;) {
    RETURN_IF_ERROR(stop.Check());
    ASSIGN_OR_RETURN(const int64_t rows,
                     reader.NextBlock(layout.delimiter, layout.width()));
    if (rows == 0) return survey;
    RETURN_IF_ERROR(reader.CheckBlock());
    survey.ends_with_total_label = false;
    for (int i = 0; i < layout.width(); ++i) {
      RETURN_IF_ERROR(SurveyColumn(reader, rows_before, i, columns[i], survey));
    }
    // With one column, a blank line is a missing cell unless no row follows.
    int64_t kept = rows;
    if (layout.width() == 1) {
      const std::vector<CsvCell>& cells = reader.Column(0);
      while (kept > 0 && cells[kept - 1].text.empty() &&
             !cells[kept - 1].quoted) {
        --kept;
      }
    }
    if (kept > 0) survey.rows = rows_before + kept;
    rows_before += rows;
  }
}

}  // namespace insitu
