#include "server/data/data_report.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>

#include "common/base/errors.h"
#include "server/data/cell_text.h"
#include "server/data/site_file.h"

namespace insitu {
namespace {

class Tally {
 public:
  void Add(const Cells& cells, size_t rows) {
    for (size_t row = 0; row < rows; ++row) {
      const bool has_number = !cells.numbers.empty();
      if (cells.present[row] == 0 ||
          (has_number && std::isnan(cells.numbers[row]))) {
        ++missing_;
      } else if (has_number) {
        lowest_ = std::min(lowest_, cells.numbers[row]);
        highest_ = std::max(highest_, cells.numbers[row]);
      } else if (!cells.integers.empty()) {
        earliest_ = std::min(earliest_, cells.integers[row]);
        latest_ = std::max(latest_, cells.integers[row]);
      }
    }
  }

  void Fill(ColumnReport& column) const {
    column.missing = missing_;
    if (lowest_ <= highest_) {
      column.lowest = NumberText(lowest_);
      column.highest = NumberText(highest_);
    } else if (earliest_ <= latest_) {
      column.lowest = TimeText(column.schema, earliest_);
      column.highest = TimeText(column.schema, latest_);
    }
  }

 private:
  int64_t missing_ = 0;
  double lowest_ = std::numeric_limits<double>::infinity();
  double highest_ = -std::numeric_limits<double>::infinity();
  int64_t earliest_ = std::numeric_limits<int64_t>::max();
  int64_t latest_ = std::numeric_limits<int64_t>::min();
};

absl::StatusOr<std::vector<ColumnReport>> TallyColumns(const TableFile& file) {
  std::vector<ColumnReport> columns;
  std::vector<int> scanned;
  for (const ColumnSchema& schema : file.columns()) {
    const bool is_null = schema.kind == ColumnKind::kNull;
    if (!is_null && schema.kind != ColumnKind::kUnsupported) {
      scanned.push_back(static_cast<int>(columns.size()));
    }
    columns.push_back({schema, is_null ? file.rows() : 0});
  }
  if (scanned.empty()) return columns;
  ASSIGN_OR_RETURN(const auto reader, file.Scan(scanned, {}));
  std::vector<Cells> batch(scanned.size());
  std::vector<Tally> tallies(scanned.size());
  for (int64_t left = file.rows(); left > 0;) {
    ASSIGN_OR_RETURN(const int64_t rows, reader->Next(batch));
    for (size_t i = 0; i < scanned.size(); ++i) {
      tallies[i].Add(batch[i], std::min(rows, left));
    }
    left -= rows;
  }
  for (size_t i = 0; i < scanned.size(); ++i) {
    tallies[i].Fill(columns[scanned[i]]);
  }
  return columns;
}

absl::Status FillReport(const DatasetOptions& options, DataReport& report) {
  ASSIGN_OR_RETURN(const std::unique_ptr<TableFile> file,
                   OpenSiteFile(options, report.errors));
  report.warnings = file->warnings();
  if (!report.errors.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(report.columns, TallyColumns(*file));
  report.layout = file->layout();
  report.rows = file->rows();
  return absl::OkStatus();
}

}  // namespace

DataReport InspectDataset(const DatasetOptions& options) {
  DataReport report;
  if (const absl::Status read = FillReport(options, report); !read.ok()) {
    report.errors.push_back({PlaceOf(read), std::string(read.message())});
    for (const int64_t line : FurtherLinesOf(read)) {
      report.errors.push_back({{.line = line}, "the same here"});
    }
  }
  return report;
}

}  // namespace insitu
