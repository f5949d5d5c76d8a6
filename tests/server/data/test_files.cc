#include "tests/server/data/test_files.h"

#include <fstream>
#include <sstream>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

std::string CellText(const Tensor& values, int64_t row) {
  if (values.dtype() == DType::kString) return values.data<std::string>()[row];
  if (values.dtype() == DType::kInt64) {
    return absl::StrCat(values.data<int64_t>()[row]);
  }
  return absl::StrFormat("%.15g", values.data<double>()[row]);
}

absl::StatusOr<std::string> DescribeCells(const Dataset& dataset,
                                          const ColumnSchema& column) {
  if (column.kind == ColumnKind::kUnsupported) return "unsupported";
  const ReadForm form = ExactForm(column.kind);
  ASSIGN_OR_RETURN(const auto source,
                   dataset.Read({{form, {column.name}},
                                 {ReadForm::kComplete, {column.name}}}));
  std::vector<std::string> cells;
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<Partition> part, source->Next());
    if (!part) return absl::StrJoin(cells, " ");
    for (int64_t row = 0; row < part->rows; ++row) {
      cells.push_back(part->reads[1].data<bool>()[row]
                          ? CellText(part->reads[0], row)
                          : "_");
    }
  }
}

}  // namespace

std::string FileTest::ReadCsv(std::string_view bytes,
                              DatasetOptions options) const {
  options.path = Write(bytes);
  return Describe(options);
}

std::shared_ptr<const Dataset> MustOpen(const DatasetOptions& options) {
  return Dataset::Open(options).value();
}

std::vector<Partition> Drain(PartitionSource& source) {
  std::vector<Partition> partitions;
  while (std::optional<Partition> next = source.Next().value()) {
    partitions.push_back(*std::move(next));
  }
  return partitions;
}

Tensor ReadAll(const Dataset& dataset, const ColumnRead& read) {
  std::vector<Tensor> parts;
  for (const Partition& partition : Drain(*dataset.Read({read}).value())) {
    parts.push_back(partition.reads[0]);
  }
  return Concatenate(parts, 0).value();
}

std::string Describe(const DatasetOptions& options) {
  const auto dataset = Dataset::Open(options);
  if (!dataset.ok()) return dataset.status().ToString();
  std::vector<std::string> columns;
  for (const ColumnSchema& column : (*dataset)->columns()) {
    const absl::StatusOr<std::string> cells = DescribeCells(**dataset, column);
    if (!cells.ok()) return cells.status().ToString();
    columns.push_back(
        absl::StrCat(column.name, ":", column.arrow_type, "[", *cells, "]"));
  }
  return absl::StrJoin(columns, " ");
}

std::string Repeat(std::string_view text, int64_t times) {
  std::string repeated;
  for (int64_t i = 0; i < times; ++i) repeated += text;
  return repeated;
}

std::string ContentsOf(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

}  // namespace insitu
