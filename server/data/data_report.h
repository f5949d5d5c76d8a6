// What a site's operator is told of a dataset. It must not leave the site.
#ifndef SERVER_DATA_DATA_REPORT_H_
#define SERVER_DATA_DATA_REPORT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "common/types/column.h"
#include "server/data/dataset.h"
#include "server/data/problem.h"

namespace insitu {

struct ColumnReport {
  ColumnSchema schema;
  int64_t missing = 0;
  // Of numbers, dates and timestamps. Otherwise empty.
  std::string lowest;
  std::string highest;
};

struct DataReport {
  // With any, a worker does not serve the dataset, or fails as it reads it.
  std::vector<Finding> errors;
  std::vector<Finding> warnings;
  // The rest is empty if there are errors.
  std::string layout;
  int64_t rows = 0;
  std::vector<ColumnReport> columns;
};

// Reads every cell as a worker would, hidden columns included.
DataReport InspectDataset(const DatasetOptions& options);

}  // namespace insitu

#endif  // SERVER_DATA_DATA_REPORT_H_
