// Data that may move, and so is split over the pool. These values are lazy and
// belong to no session, like any other. Session has the sinks: Persist and
// WriteParquet.
#ifndef INSITU_POOL_H_
#define INSITU_POOL_H_

#include <cstdint>
#include <map>
#include <string>

#include "insitu/array.h"
#include "insitu/table.h"

namespace insitu::sdk {

// Splits an array along its first axis. It must not hold a site's rows.
Array Scatter(const Operand& array);

enum class Distribution : uint8_t { kUniform, kNormal };

// float64 values that do not depend on the pool. The uniform ones are NumPy's
// Generator(Philox(key=seed)).random(shape).
Array Random(const Ints& shape, int64_t seed,
             Distribution distribution = Distribution::kUniform,
             Line line = Line::current());

// Further spellings of a missing cell by column, and for all columns by "*".
using MissingSpellings = std::map<std::string, Strings>;

// As for a site's dataset. What is left empty is worked out from the file.
// NOLINTBEGIN(readability-redundant-member-init)
struct CsvOptions {
  Strings columns = {};  // The names, for files without a header.
  MissingSpellings missing = {};
  std::string delimiter = {};
  std::string decimal = {};
  std::string encoding = {};
  int64_t skip_rows = 0;
};
// NOLINTEND(readability-redundant-member-init)

// `patterns` are files, folders or globs under the pool's roots. A session has
// them found and inspected when it first uses the table, and again if the
// coordinator loses the session.
Table ReadParquet(const Strings& patterns, const MissingSpellings& missing = {},
                  Line line = Line::current());
Table ReadCsv(const Strings& patterns, const CsvOptions& options = {},
              Line line = Line::current());

struct WriteOptions {
  bool overwrite = false;
  // For an array, the columns' names: by default "value", or "0", "1" and so
  // on. For a table, the columns to write: by default all.
  Strings columns = {};  // NOLINT(readability-redundant-member-init)
};

}  // namespace insitu::sdk

#endif  // INSITU_POOL_H_
