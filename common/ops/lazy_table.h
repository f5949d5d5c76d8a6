#ifndef COMMON_OPS_LAZY_TABLE_H_
#define COMMON_OPS_LAZY_TABLE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/ops/column_values.h"
#include "common/ops/graph.h"
#include "common/ops/lowering.h"
#include "common/types/column.h"

namespace insitu {

// Follows an error about a column that holds text where numbers are wanted.
inline constexpr std::string_view kTextHint =
    ". If a site marks missing cells with text, its operator can list that "
    "under `missing`";

// A table while a program is lowered: a source, filters, and named columns. It
// adds nodes to the graph only for the columns that are used.
class LazyTable {
 public:
  // Matches the sites' columns by name. A column that one site lacks, or holds
  // in another kind, fails only when it is used.
  static LazyTable Of(Graph& graph, const Source& source);
  static LazyTable OnPool(Graph& graph, const PoolDataInfo& data);
  // A result that can be returned but not worked on.
  static LazyTable Finished(std::vector<ColumnValues> columns);

  bool finished() const { return root_row_set_ == kNone; }
  int root_row_set() const { return root_row_set_; }
  const std::vector<ColumnSchema>& schema() const { return schema_; }
  Strings ColumnNames() const;
  // The columns with their levels, and without values.
  std::vector<ColumnValues> Outline() const;
  absl::StatusOr<ColumnSchema> Describe(const std::string& name) const;

  // Null if the column has none declared.
  absl::StatusOr<LevelsRef> LevelsOf(const std::string& name) const;

  absl::StatusOr<LazyTable> Select(const Strings& names) const;
  absl::StatusOr<LazyTable> Filter(Lowering& lowering, const Expr& mask) const;
  // The rows with no missing cell in these columns.
  absl::StatusOr<LazyTable> DropMissing(Lowering& lowering,
                                        const Strings& names) const;

  // These change the table. Drop and Rename also take a column that cannot be
  // used.
  absl::Status Assign(Lowering& lowering, const std::string& name,
                      const Operand& values);
  absl::Status Categorize(const std::string& name, const Strings& levels,
                          const std::string* reference);
  absl::Status Drop(const Strings& names);
  absl::Status Rename(const Strings& names, const Strings& new_names);
  // From now on, using the column fails with `problem`.
  void Spoil(const std::string& name, const absl::Status& problem);

  // The column as an array: text, float64 or times, with its levels.
  Expr Values(Lowering& lowering, const std::string& name) const;
  // These are as the ReadForms of the same meaning.
  Expr Vector(Lowering& lowering, const std::string& name) const;
  Expr Matrix(Lowering& lowering, const Strings& names) const;
  Expr Complete(Lowering& lowering, const Strings& names) const;
  // The column without loss: integers, float64 or strings, by its kind.
  Expr Exact(Lowering& lowering, const std::string& name) const;

  // Every column, for returning the table.
  absl::StatusOr<std::vector<ColumnValues>> Materialize(
      Lowering& lowering) const;

 private:
  struct Origin {
    // For a column that is not read from the file: its values, and how many of
    // the table's filters they have passed. Times are as in times.h.
    ValueId computed = kNone;
    size_t filters_applied = 0;
    absl::Status problem;
    LevelsRef levels;
    // For a column of the file that has been renamed: its name there.
    std::optional<std::string> stored_name;
  };

  // As Find, whether or not the column can be used.
  absl::StatusOr<size_t> Position(const std::string& name) const;
  absl::StatusOr<size_t> Find(const std::string& name) const;
  bool IsComputedTime(size_t index) const;
  Expr ApplyFilters(Lowering& lowering, ValueId value, size_t first) const;
  Expr Read(Lowering& lowering, ReadForm form, Strings names) const;
  Expr ReadOne(Lowering& lowering, const std::string& name,
               ReadForm form) const;
  // Checks that `vector` has one element for each of this table's rows.
  absl::Status CheckSameRows(Lowering& lowering, const Operand& vector) const;

  int root_row_set_ = kNone;
  std::string dataset_;
  Strings sites_;
  std::string pool_data_;       // Its fingerprint; empty for a table at sites.
  std::vector<ValueId> masks_;  // Each is over the rows that the last kept.
  std::vector<ColumnSchema> schema_;
  std::vector<Origin> origins_;  // Parallel to schema_.
  std::vector<ColumnValues> finished_columns_;
};

}  // namespace insitu

#endif  // COMMON_OPS_LAZY_TABLE_H_
