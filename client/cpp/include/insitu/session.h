#ifndef INSITU_SESSION_H_
#define INSITU_SESSION_H_

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "insitu/array.h"
#include "insitu/connect.h"
#include "insitu/pool.h"
#include "insitu/procedure.h"
#include "insitu/table.h"

namespace insitu::sdk {

namespace internal {
class Executor;
}  // namespace internal

// Each field has an initialiser, so that leaving one out draws no warning.
struct ExplainOptions {
  // Runs the arrays as ComputeAll does, drops the results, and gives time, rows
  // and bytes by stage, site and source line.
  bool analyze = false;
  // Adds each instruction's source, with its column and function. Not with
  // `analyze`.
  bool stacks = false;
  RunOptions run = {};  // NOLINT(readability-redundant-member-init)
};

struct Explanation {
  std::string text;
  // The plan in Graphviz's DOT language.
  std::string dot;
  // With `analyze`, the job's timeline as JSON for Perfetto or Chrome.
  std::string trace;
};

// Runs lazy values, and owns their uploads. Copies share one session, which
// ends with the last of them. Thread-safe; every call blocks.
//
// A failure names the caller's file and line. Its code tells the kind:
//   kInvalidArgument     the program is wrong: types, shapes, placement
//   kPermissionDenied    a site's policy refused, or the caller's role may not
//                        make the call; see RuleOf and SitesOf
//   kUnauthenticated     the caller's certificate is no longer valid
//   kFailedPrecondition  the data is wrong: a bad file, a missing column
//   kUnavailable, kDeadlineExceeded, kCancelled
class Session {
 public:
  // `address` is a coordinator's "host:port".
  static absl::StatusOr<Session> Connect(std::string_view address,
                                         Line line = Line::current());
  static absl::StatusOr<Session> Connect(std::string_view address,
                                         const ConnectOptions& options,
                                         Line line = Line::current());

  absl::StatusOr<Tensor> Compute(const Array& array,
                                 const RunOptions& options = {},
                                 Line line = Line::current()) const;
  absl::StatusOr<std::vector<Column>> Compute(
      const Table& table, const RunOptions& options = {},
      Line line = Line::current()) const;
  // As one job, in which independent aggregates share a round trip.
  absl::StatusOr<std::vector<Tensor>> ComputeAll(
      const std::vector<Array>& arrays, const RunOptions& options = {},
      Line line = Line::current()) const;

  // Has the coordinator run a procedure on a table, or for some on a matrix.
  absl::StatusOr<ProcedureResult> Run(const Procedure& procedure,
                                      const Table& table,
                                      const RunOptions& options = {},
                                      Line line = Line::current()) const;
  absl::StatusOr<ProcedureResult> Run(const Procedure& procedure,
                                      const Array& matrix,
                                      const RunOptions& options = {},
                                      Line line = Line::current()) const;
  // Lists the stages that Run would send to the sites, and runs none.
  absl::StatusOr<DryRun> ListStages(const Procedure& procedure,
                                    const Table& table,
                                    Line line = Line::current()) const;
  absl::StatusOr<DryRun> ListStages(const Procedure& procedure,
                                    const Array& matrix,
                                    Line line = Line::current()) const;

  // Computes a value, and keeps it on the pool while the result is in use. The
  // result is for this session alone, and fails with kUnavailable once the
  // coordinator has lost the session.
  absl::StatusOr<Array> Persist(const Array& array,
                                const RunOptions& options = {},
                                Line line = Line::current()) const;
  absl::StatusOr<Table> Persist(const Table& table,
                                const RunOptions& options = {},
                                Line line = Line::current()) const;
  // Has the pool write a table, a vector or a matrix as a folder of files,
  // which appears only when it is complete. Returns the number of rows.
  absl::StatusOr<int64_t> WriteParquet(const Array& array,
                                       const std::string& path,
                                       const WriteOptions& write = {},
                                       const RunOptions& options = {},
                                       Line line = Line::current()) const;
  absl::StatusOr<int64_t> WriteParquet(const Table& table,
                                       const std::string& path,
                                       const WriteOptions& write = {},
                                       const RunOptions& options = {},
                                       Line line = Line::current()) const;

  // These three run nothing. Explain gives the plan for people, with what would
  // leave each site.
  absl::StatusOr<std::string> Explain(const std::vector<Array>& arrays,
                                      Line line = Line::current()) const;
  absl::StatusOr<Type> TypeOf(const Array& array,
                              Line line = Line::current()) const;
  absl::StatusOr<Strings> ColumnsOf(const Table& table,
                                    Line line = Line::current()) const;

  // The plan with its picture, or a job's profile.
  absl::StatusOr<Explanation> Explain(const std::vector<Array>& arrays,
                                      const ExplainOptions& options,
                                      Line line = Line::current()) const;

  // Has an ONNX model checked, and reads its signature.
  absl::StatusOr<Model> LoadModel(const std::filesystem::path& file,
                                  Line line = Line::current()) const;
  absl::StatusOr<Model> LoadModelFromBytes(std::string onnx,
                                           Line line = Line::current()) const;

 private:
  friend struct internal::Access;

  explicit Session(std::shared_ptr<internal::Executor> executor)
      : executor_(std::move(executor)) {}

  std::shared_ptr<internal::Executor> executor_;
};

// The rule or permission behind a refusal, such as "min_cell" or "role"; else
// empty.
std::string RuleOf(const absl::Status& status);
// The sites at fault, if any.
Strings SitesOf(const absl::Status& status);

struct StackFrame {
  std::string file;
  // Both count from 1, and are 0 if they are not known.
  int line = 0;
  int column = 0;
  std::string function;
  std::string code;
};
// Of the instruction at fault, innermost first; empty if there is none.
std::vector<StackFrame> StackOf(const absl::Status& status);

}  // namespace insitu::sdk

#endif  // INSITU_SESSION_H_
