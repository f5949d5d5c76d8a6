#ifndef COMMON_PROGRAM_PROGRAM_BUILDER_H_
#define COMMON_PROGRAM_PROGRAM_BUILDER_H_

#include <cstdint>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/ops/attributes.h"
#include "common/types/value.h"
#include "insitu/v1/program.pb.h"

namespace insitu {

// Records calls, with their source lines, into a Program. Like every SDK it
// leaves types and shapes to the coordinator, so mistakes show up there.
//
//   ProgramBuilder b;
//   auto visits = b.Call("table", {}, {{"dataset", "visits"}});
//   auto age = b.Call("table.column", {visits}, {{"name", "age"}});
//   absl::StatusOr<v1::Program> program = b.Build({b.Call("mean", {age})});
class ProgramBuilder {
 public:
  // A value of the program that is being built.
  struct Ref {
    uint64_t id = 0;
  };

  ProgramBuilder() = default;
  // Goes on from a program, with ids above all of its own.
  explicit ProgramBuilder(v1::Program start);

  Ref Constant(const Value& value);
  // Scalars that adopt the other operand's type, like Python's.
  Ref Integer(int64_t value);
  Ref Float(double value);
  // A constant whose source is filled in later, by whoever sends the program.
  Ref Placeholder(bool weak = false);

  // For an op with one output.
  Ref Call(std::string_view op, absl::Span<const Ref> inputs,
           const Attributes& attributes = {},
           std::source_location where = std::source_location::current());
  std::vector<Ref> CallWithOutputs(
      int output_count, std::string_view op, absl::Span<const Ref> inputs,
      const Attributes& attributes = {},
      std::source_location where = std::source_location::current());

  // For any op. `instruction` has its arguments and location, and no ids.
  std::vector<Ref> Add(v1::Instruction instruction,
                       absl::Span<const Ref> inputs, int output_count);
  // These return the key for Instruction.location. A place is what has a name
  // and no line, such as a node of a graph.
  std::string AddLocation(std::source_location where);
  std::string AddPlace(std::string_view name);
  // Lists a model in the program, once.
  void AddModel(std::string_view sha256);

  // Everything recorded so far. Recording may go on afterwards.
  absl::StatusOr<v1::Program> Build(absl::Span<const Ref> outputs) const;

 private:
  Ref AddConstant(const Value& value, bool weak);

  v1::Program program_;
  uint64_t next_id_ = 1;
  absl::Status first_error_;
};

}  // namespace insitu

#endif  // COMMON_PROGRAM_PROGRAM_BUILDER_H_
