#include "server/coordinator/debug/breakpoints.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/program/breakpoint.h"
#include "common/program/diagnostics.h"
#include "common/program/instruction.h"
#include "common/program/program_builder.h"

namespace insitu {
namespace {

constexpr size_t kMaxLinesSuggested = 20;
// Each takes a pass over the program.
constexpr size_t kMaxLinesNamed = 64;

std::string_view WithoutFolders(std::string_view line) {
  return line.substr(line.find_last_of("/\\") + 1);
}

// `at` may leave out folders.
bool IsAtLine(std::string_view line, std::string_view at) {
  if (!line.ends_with(at)) return false;
  line.remove_suffix(at.size());
  return line.empty() || line.back() == '/' || line.back() == '\\';
}

absl::Status NoSuchLineError(const v1::Program& program, std::string_view at,
                             int first) {
  Strings lines;
  for (int i = first;
       i < program.instructions_size() && lines.size() <= kMaxLinesSuggested;
       ++i) {
    std::string line(WithoutFolders(LocationText(program, i)));
    if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
  }
  if (lines.size() > kMaxLinesSuggested) lines.back() = "...";
  return PlanError(first == 0 ? "the program" : "the rest of the program",
                   " computes nothing at `", at, "`",
                   lines.empty() ? "" : "; its lines are ",
                   absl::StrJoin(lines, ", "));
}

absl::Status NamePlaces(v1::Program& program) {
  v1::Program info;
  *info.mutable_debug_info() = program.debug_info();
  ProgramBuilder places(std::move(info));
  for (int i = 0; i < program.instructions_size(); ++i) {
    const std::string name = absl::StrCat("instruction ", i);
    if (LocationText(program, i) != name) continue;
    program.mutable_instructions(i)->set_location(places.AddPlace(name));
  }
  ASSIGN_OR_RETURN(const v1::Program named, places.Build({}));
  *program.mutable_debug_info() = named.debug_info();
  return absl::OkStatus();
}

}  // namespace

bool HasBreakpoints(const v1::Program& program) {
  return std::ranges::any_of(program.instructions(), IsBreakpoint);
}

bool NamesALine(const v1::Instruction& breakpoint) {
  const auto attributes = BreakpointAttributes::Of(breakpoint);
  return attributes.ok() && !attributes->at.empty();
}

absl::flat_hash_set<uint64_t> LineResults(const v1::Program& program) {
  absl::flat_hash_set<uint64_t> results;
  absl::flat_hash_set<uint64_t> used_elsewhere(program.outputs().begin(),
                                               program.outputs().end());
  absl::flat_hash_map<uint64_t, std::string> lines;
  for (int i = 0; i < program.instructions_size(); ++i) {
    const v1::Instruction& instruction = program.instructions(i);
    if (instruction.outputs().empty()) continue;
    const std::string line = LocationText(program, i);
    for (uint64_t id : instruction.inputs()) {
      const auto found = lines.find(id);
      if (found == lines.end()) continue;
      if (found->second != line || used_elsewhere.contains(id)) {
        used_elsewhere.insert(id);
        results.insert(id);
      } else {
        results.erase(id);
      }
    }
    for (uint64_t id : instruction.outputs()) {
      lines[id] = line;
      results.insert(id);
    }
  }
  return results;
}

absl::Status AddLineBreakpoints(const std::string& at, const std::string& when,
                                int first, v1::Program& program) {
  RETURN_IF_ERROR(CheckWhen(when));
  const absl::flat_hash_set<uint64_t> results = LineResults(program);
  Attributes attributes;
  if (!when.empty()) attributes.Set("when", when);
  google::protobuf::RepeatedPtrField<v1::Instruction> marked;
  for (int i = 0; i < program.instructions_size(); ++i) {
    const v1::Instruction& instruction = program.instructions(i);
    *marked.Add() = instruction;
    if (i < first || !IsAtLine(LocationText(program, i), at)) continue;
    for (uint64_t id : instruction.outputs()) {
      if (!results.contains(id)) continue;
      v1::Instruction& mark = *marked.Add();
      EncodeCall(kBreakpointOp, attributes, mark);
      mark.set_type(v1::BREAKPOINT);
      mark.add_inputs(id);
      mark.set_location(instruction.location());
    }
  }
  if (marked.size() == program.instructions_size()) {
    return NoSuchLineError(program, at, first);
  }
  if (marked.size() > kMaxInstructions) {
    return absl::ResourceExhaustedError("the program has too many breakpoints");
  }
  *program.mutable_instructions() = std::move(marked);
  return absl::OkStatus();
}

absl::StatusOr<v1::Program> WithLineBreakpoints(v1::Program program) {
  RETURN_IF_ERROR(NamePlaces(program));
  const v1::Program given = program;
  std::set<std::pair<std::string, std::string>> added;
  for (int i = 0; i < given.instructions_size(); ++i) {
    if (!IsBreakpoint(given.instructions(i))) continue;
    // Lowering reports wrong attributes.
    const auto asked = BreakpointAttributes::Of(given.instructions(i));
    if (!asked.ok() || asked->at.empty() ||
        !added.emplace(asked->at, asked->when).second) {
      continue;
    }
    const absl::Status status =
        added.size() > kMaxLinesNamed
            ? PlanError("a program may name at most ", kMaxLinesNamed, " lines")
            : AddLineBreakpoints(asked->at, asked->when, 0, program);
    RETURN_IF_ERROR(AtUsersLine(given, WithDetail(status, {.instruction = i})));
  }
  return program;
}

void DescribeBreakpoints(const LoweredProgram& lowered,
                         const v1::Program& program,
                         v1::ExplainResponse& response) {
  std::string text;
  for (const LoweredBreakpoint& breakpoint : lowered.breakpoints) {
    const v1::Instruction& given = program.instructions(breakpoint.instruction);
    const auto attributes = BreakpointAttributes::Of(given);
    if (!attributes.ok() || !attributes->at.empty()) continue;
    v1::Instruction& listed = *response.add_instructions();
    *listed.mutable_op() = given.op();
    listed.set_type(v1::BREAKPOINT);
    listed.set_location(given.location());
    std::string arguments = "a table";
    if (breakpoint.value != kNone) {
      listed.add_inputs(breakpoint.value);
      arguments = absl::StrCat("%", breakpoint.value);
    }
    if (given.inputs_size() > 1) arguments += ", a condition";
    if (!attributes->when.empty()) arguments += ", when=" + attributes->when;
    absl::StrAppendFormat(
        &text, "  %-15s  breakpoint(%s)  # %s\n", "BREAKPOINT", arguments,
        WithoutFolders(LocationText(program, breakpoint.instruction)));
  }
  if (text.empty()) return;
  absl::StrAppend(response.mutable_text(),
                  "\nThe job may pause before round 1. Each condition is "
                  "a program of its own:\n",
                  text);
}

}  // namespace insitu
