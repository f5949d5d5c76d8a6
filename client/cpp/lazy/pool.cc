#include "insitu/pool.h"

#include <memory>
#include <utility>

#include "client/cpp/lazy/access.h"
#include "client/cpp/lazy/conversions.h"
#include "client/cpp/lazy/recording.h"
#include "common/ops/catalogue.h"

namespace insitu::sdk {
namespace {

Table ReadFiles(const char* format, const Strings& patterns,
                const CsvOptions& given, Line line) {
  v1::OpenFilesRequest request;
  absl::Status problem;
  auto checked = [&](const std::string& text) {
    problem.Update(internal::CheckUtf8(text));
    return text;
  };
  for (const std::string& each : patterns) request.add_patterns(checked(each));
  v1::FileOptions& options = *request.mutable_options();
  options.set_format(format);
  for (const std::string& name : given.columns) {
    options.add_columns(checked(name));
  }
  for (const auto& [column, spellings] : given.missing) {
    auto& listed = (*options.mutable_missing())[checked(column)];
    for (const std::string& each : spellings) {
      listed.add_spellings(checked(each));
    }
  }
  options.set_delimiter(checked(given.delimiter));
  options.set_decimal(checked(given.decimal));
  options.set_encoding(checked(given.encoding));
  options.set_skip_rows(given.skip_rows);
  const auto node = internal::RecordPoolData(
      std::make_shared<const internal::PoolData>(std::move(request)), line);
  node->error = problem;
  return internal::Access::Make<Table>({node});
}

}  // namespace

Array Scatter(const Operand& array) {
  return Call({"pool.scatter", std::string(kDomain)}, {array}, {},
              internal::Access::LineOf(array));
}

Array Random(const Ints& shape, int64_t seed, Distribution distribution,
             Line line) {
  return Call({"pool.random", std::string(kDomain)}, {},
              {{"shape", shape},
               {"seed", seed},
               {"normal", distribution == Distribution::kNormal}},
              line);
}

Table ReadParquet(const Strings& patterns, const MissingSpellings& missing,
                  Line line) {
  return ReadFiles("parquet", patterns, {.missing = missing}, line);
}

Table ReadCsv(const Strings& patterns, const CsvOptions& options, Line line) {
  return ReadFiles("csv", patterns, options, line);
}

}  // namespace insitu::sdk
