// What `describe` asks the sites about one column, and what comes of it. All of
// it is by cell, so that a site withholds a small group rather than refuse.
#ifndef SERVER_PROCEDURES_SUMMARIES_TALLIES_H_
#define SERVER_PROCEDURES_SUMMARIES_TALLIES_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/procedures/procedure.h"

namespace insitu::procedures {

// A number of rows. The ends differ where a site withheld a cell.
struct RowRange {
  int64_t low = 0;
  int64_t high = 0;

  void Add(const RowRange& other);
};

// Gives each row one of some categories.
struct Categories {
  // float64 [rows], from 0 up to `count`.
  Lazy codes;
  int64_t count = 1;
  // One that no row can have, although a site may withhold it as if it could.
  int64_t unused = -1;
};

// One category for all rows of the table.
Categories OneCategory(Lazy table);
// The levels, then one category for any other value, then one for missing.
// With `is_closed`, another value is an error instead.
absl::StatusOr<Categories> CategoriesOf(Lazy table, const InputColumn& column,
                                        const Strings& levels, bool is_closed);
// Present, and missing.
Categories PresenceOf(Lazy table, const std::string& column);

// Of the rows that sites released.
struct GroupMoments {
  double count = 0;
  double mean = 0;
  double squares = 0;
  // Some rows are not among them.
  bool is_partial = false;

  void Add(const GroupMoments& other);
};

// For one group, or for all together.
struct GroupTally {
  // By category; for numbers, present and missing.
  std::vector<RowRange> counts;
  GroupMoments moments;
};

// A step's outputs for one column, and how to read them.
class Tally {
 public:
  static Tally OfCategories(const Categories& groups, const Categories& of);
  static Tally OfNumbers(const Categories& groups, Lazy values);

  const std::vector<Lazy>& outputs() const { return outputs_; }

  // All rows together, and then each group. The former is the sum of the
  // latter, since a total from the sites would give away what they withheld.
  // `first` is the position of this tally's outputs among the step's.
  std::vector<GroupTally> Read(const StepResult& result, int first) const;

 private:
  Tally(const Categories& groups, const Categories& of,
        std::vector<Lazy> outputs)
      : groups_(groups), of_(of), outputs_(std::move(outputs)) {}

  Categories groups_;
  Categories of_;
  std::vector<Lazy> outputs_;
};

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_SUMMARIES_TALLIES_H_
