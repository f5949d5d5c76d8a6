// Builds a job whose inputs are what --input, --parameter and --dataset name.
#ifndef CLIENT_CLI_BINDINGS_H_
#define CLIENT_CLI_BINDINGS_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/commands.h"
#include "client/cpp/lazy/executor.h"
#include "common/program/program_builder.h"

namespace insitu::cli {

using Ref = ProgramBuilder::Ref;

// What is bound to each name.
struct Bindings {
  // Reads the files. Fails on a name that is bound twice.
  static absl::StatusOr<Bindings> Read(const ProgramOptions& options);

  // Asks for the columns of the datasets that list none.
  absl::Status FillInColumns(sdk::internal::Executor& executor,
                             const sdk::RunOptions& limits);
  Strings Names() const;

  std::map<std::string, std::shared_ptr<const Value>> arrays;
  // By the name that it is bound to, what each of the arrays is declared as.
  std::map<std::string, std::string> parameters;
  std::map<std::string, DatasetBinding> datasets;
  // The attributes of `table` that choose sites.
  Attributes site_choice;
  bool dropna = false;
};

struct BoundJob {
  // Takes the job's values, and returns those of `names`. Fails if a cast has
  // changed a cell.
  absl::StatusOr<std::vector<Value>> Check(std::vector<Value> values) const;

  sdk::internal::Job job;
  Strings names;
  // After the named outputs come two counts of rows for each of these errors:
  // of all, and of those that a cast left as they were.
  Strings cast_errors;
};

class JobBuilder {
 public:
  explicit JobBuilder(const Bindings& bindings, v1::Program start = {})
      : bindings_(bindings), builder_(std::move(start)) {}

  ProgramBuilder& program() { return builder_; }
  void AddModel(std::shared_ptr<const sdk::internal::ModelFile> model);
  Ref AddConstant(std::shared_ptr<const Value> value);
  // An op of our own. Its errors name `place`.
  std::vector<Ref> AddCall(std::string_view place, std::string_view op,
                           absl::Span<const Ref> inputs,
                           const Attributes& attributes = {},
                           int output_count = 1);
  // What is bound to `name`, as the type that a graph declares. With no type, a
  // dataset gives a vector for one column and a matrix for several.
  absl::StatusOr<Ref> AddInput(const std::string& name,
                               const onnx::TypeProto& type);

  // `wanted` picks among the named outputs; none means all.
  absl::StatusOr<BoundJob> Finish(const Strings& names,
                                  absl::Span<const Ref> outputs,
                                  const Strings& wanted) &&;

 private:
  Ref TableOf(std::string_view place, const std::string& dataset);
  absl::StatusOr<Ref> AddColumns(const std::string& place,
                                 const DatasetBinding& binding,
                                 const onnx::TypeProto& type);

  const Bindings& bindings_;
  ProgramBuilder builder_;
  BoundJob bound_;
  std::map<std::string, Ref> tables_;
  std::vector<Ref> counts_;
  std::map<uint64_t, std::string> parameters_;  // Names, by id.
};

}  // namespace insitu::cli

#endif  // CLIENT_CLI_BINDINGS_H_
