#ifndef INSITU_TABLE_H_
#define INSITU_TABLE_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "insitu/array.h"

namespace insitu::sdk {

// Which of the sites that have a dataset take part, as in
// {.sites = Strings{"north", "south"}} or {.exclude = {"east"}}.
struct SiteChoice {
  // Not set: all of them.
  std::optional<Strings> sites = std::nullopt;
  Strings exclude = {};  // NOLINT(readability-redundant-member-init)
};

// Named columns over the rows of several sites, or of the pool. Lazy, like
// Array.
class Table {
 public:
  explicit Table(std::string_view dataset, const SiteChoice& choice = {},
                 Line line = Line::current());

  Table Select(const Strings& columns, Line line = Line::current()) const;
  // `mask` is a boolean vector made from this table's columns.
  Table Filter(const Array& mask, Line line = Line::current()) const;
  // The rows with no missing cell in `columns`; with none, in any column.
  Table DropNa(const Strings& columns = {}, Line line = Line::current()) const;
  // Adds or replaces a column. `values` is a vector of these rows, or a scalar.
  Table Assign(std::string_view name, const Operand& values,
               Line line = Line::current()) const;
  // One row for each group: the keys, the sums of `columns`, and count_low,
  // count_high and partial, which tell of cells that a site withheld.
  Table GroupSum(const Strings& keys, const Strings& columns,
                 Line line = Line::current()) const;
  // As Array::Breakpoint. `when` looks at all columns of numbers.
  Table Breakpoint(const std::string& when = "",
                   Line line = Line::current()) const;

  // Text for a text column, else float64 with NaN for missing cells.
  Array Column(std::string_view name, Line line = Line::current()) const;
  // A float64 matrix.
  Array ToArray(Line line = Line::current()) const;
  // The number of rows, as int64.
  Array Count(Line line = Line::current()) const;

 private:
  friend struct internal::Access;

  explicit Table(internal::Output output) : output_(std::move(output)) {}

  internal::Output output_;
};

}  // namespace insitu::sdk

#endif  // INSITU_TABLE_H_
