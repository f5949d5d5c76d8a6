// From a client's Program to a typed Graph.
#ifndef COMMON_PROGRAM_LOWERED_PROGRAM_H_
#define COMMON_PROGRAM_LOWERED_PROGRAM_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/ops/column_values.h"
#include "common/ops/graph.h"
#include "common/ops/lowering.h"
#include "common/types/value.h"
#include "insitu/v1/program.pb.h"

namespace insitu {

inline constexpr uint32_t kProgramFormatVersion = 1;

// The values of a program's constants. Equal ones share a slot, so that two
// filters written alike make one row set. A declared parameter shares its slot
// only with those of its name, so a plan never depends on its value.
struct Constants {
  std::vector<Value> slots;
  Strings
      names;  // For each slot, its declared parameter's; empty for a literal.
  std::vector<int> slot_of;      // For each of Program.constants.
  std::vector<ModelRef> models;  // For each of Program.models.
  PoolDataById pool_data;        // For each of Program.pool_data.
  // The rows that filters keep of movable data, as far as the job has had to
  // count them: see LoweredProgram::only_counts.
  Ints row_counts;

  // What the graph takes as parameters: the tensors among the slots.
  std::vector<Tensor> Parameters() const;
};

using UploadLookup = absl::FunctionRef<absl::StatusOr<Value>(uint64_t id)>;

absl::StatusOr<Constants> DecodeConstants(const v1::Program& program,
                                          UploadLookup find_upload);

// Two programs with one key lower alike against the same sources. The key has
// the constants' types and names, and which of them are equal, but not their
// values.
std::string ProgramKey(const v1::Program& program, const Constants& constants);

// A constant that is no tensor: it can only be returned as it came.
struct ConstantSlot {
  int slot = kNone;
};
using ProgramOutput =
    std::variant<ValueId, std::vector<ColumnValues>, ConstantSlot>;

// A BREAKPOINT instruction. It adds nothing to the graph, so that a program has
// the same stages, and approvals, with and without it.
struct LoweredBreakpoint {
  int instruction = kNone;
  ValueId value = kNone;  // kNone for a table.
  int source = kNone;     // Of its rows, if it is sharded.
};

struct LoweredProgram {
  Graph graph;
  std::vector<ProgramOutput> outputs;
  // The graph holds for these constants' values only, whatever its ProgramKey.
  bool depends_on_constants = false;
  // For each of the graph's parameters, the name that it was declared with;
  // empty for a literal.
  Strings parameter_names;
  // The program gathers filtered rows, and cannot be typed without their
  // number. The one output is that, for the end of Constants::row_counts.
  bool only_counts = false;
  // For a persisted array: where its row axis was before it moved to the front.
  int persisted_row_axis = 0;
  std::vector<LoweredBreakpoint> breakpoints;

  // The graph's values that the outputs consist of, each once.
  std::vector<ValueId> OutputValues() const;
  // `values` has an entry for each of the graph's values.
  absl::StatusOr<std::vector<Value>> Assemble(absl::Span<const Tensor> values,
                                              const Constants& constants) const;
};

// What a caller wants of a program. For its types alone, a table's columns are
// not read, so one that cannot be does not hide the names of the others.
enum class Wanted : uint8_t { kResults, kTypes };

// Lowers one instruction. `inputs` are those that are given. An `output_count`
// of 0 asks for all of the call's outputs.
using InstructionLowerer = absl::StatusOr<Operands> (*)(Lowering&,
                                                        const v1::Instruction&,
                                                        const Operands& inputs,
                                                        int output_count);

// For an op of our own domain.
absl::StatusOr<Operands> LowerOwnOp(Lowering& lowering,
                                    const v1::Instruction& instruction,
                                    const Operands& inputs, int output_count);

// The ops that a program may use.
struct OpLibrary {
  InstructionLowerer lower = LowerOwnOp;
  ModelFactory make_model;
};

// An error's detail has the instruction at fault, where there is one.
absl::StatusOr<LoweredProgram> LowerProgram(const v1::Program& program,
                                            const Constants& constants,
                                            SourceResolver resolver,
                                            Wanted wanted = Wanted::kResults,
                                            const OpLibrary& library = {},
                                            const StopToken* stop = nullptr);

}  // namespace insitu

#endif  // COMMON_PROGRAM_LOWERED_PROGRAM_H_
