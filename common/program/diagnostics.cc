#include "common/program/diagnostics.h"

#include <algorithm>
#include <utility>

#include "common/base/errors.h"
#include "common/base/utf8.h"
#include "utf8_validity.h"

namespace insitu {
namespace {

using DebugInfo = v1::GraphDebugInfo;

constexpr int kMaxStackFrames = 128;
constexpr size_t kMaxFrameTextBytes = 1024;

template <typename Map, typename Key>
const Map::mapped_type* Lookup(const Map& map, const Key& key) {
  auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

std::string Shortened(std::string_view text) {
  if (text.size() <= kMaxFrameTextBytes) return AsUtf8(text);
  text = text.substr(0, kMaxFrameTextBytes);
  return absl::StrCat(text.substr(0, utf8_range::SpanStructurallyValid(text)),
                      "...");
}

const DebugInfo::StackTrace* TraceNamed(const DebugInfo& info,
                                        const std::string& name) {
  const uint64_t* id = Lookup(info.name_to_trace_id(), name);
  return id != nullptr ? Lookup(info.traces_by_id(), *id)
                       : Lookup(info.traces(), name);
}

// TensorFlow's key is "op@function", and at the top level "op@" or "op".
const DebugInfo::StackTrace* TraceAt(const DebugInfo& info,
                                     const std::string& location) {
  if (const auto* trace = TraceNamed(info, location)) return trace;
  return TraceNamed(info, location.ends_with('@')
                              ? location.substr(0, location.size() - 1)
                              : location + "@");
}

// Null beyond the trace's end, and for a frame that refers to nothing.
const DebugInfo::FileLineCol* FrameOf(const DebugInfo& info,
                                      const DebugInfo::StackTrace* trace,
                                      int depth) {
  if (trace == nullptr) return nullptr;
  const DebugInfo::FileLineCol* frame = nullptr;
  if (depth < trace->frame_id_size()) {
    frame = Lookup(info.frames_by_id(), trace->frame_id(depth));
  } else if (trace->frame_id().empty() &&
             depth < trace->file_line_cols_size()) {
    frame = &trace->file_line_cols(depth);
  }
  const bool has_file = frame != nullptr && frame->file_index() >= 0 &&
                        frame->file_index() < info.files_size();
  return has_file ? frame : nullptr;
}

absl::Status CheckFrame(const DebugInfo& info,
                        const DebugInfo::FileLineCol& frame) {
  if (frame.file_index() >= 0 && frame.file_index() < info.files_size()) {
    return absl::OkStatus();
  }
  return PlanError("the program's debug_info has the file_index ",
                   frame.file_index(), ", but ", info.files_size(), " file(s)");
}

absl::Status CheckTrace(const DebugInfo& info,
                        const DebugInfo::StackTrace& trace) {
  for (const DebugInfo::FileLineCol& frame : trace.file_line_cols()) {
    RETURN_IF_ERROR(CheckFrame(info, frame));
  }
  for (uint64_t id : trace.frame_id()) {
    if (info.frames_by_id().contains(id)) continue;
    return PlanError("the program's debug_info has the frame_id ", id,
                     ", which is not in frames_by_id");
  }
  return absl::OkStatus();
}

// The form in which an ErrorDetail holds a stack.
std::string PackedStack(const std::vector<v1::StackFrame>& stack) {
  v1::Error holder;
  holder.mutable_stack()->Assign(stack.begin(), stack.end());
  return holder.SerializeAsString();
}

const v1::Instruction* InstructionAt(const v1::Program& program,
                                     std::optional<int64_t> position) {
  if (!position || *position < 0 || *position >= program.instructions_size()) {
    return nullptr;
  }
  return &program.instructions(static_cast<int>(*position));
}

}  // namespace

v1::Error ToProto(const absl::Status& status) {
  const ErrorDetail detail = DetailOf(status);
  v1::Error error;
  error.set_code(static_cast<int>(status.code()));
  error.set_message(AsUtf8(status.message()));
  error.mutable_sites()->Assign(detail.sites.begin(), detail.sites.end());
  error.set_rule(detail.rule);
  for (v1::StackFrame& frame : StackIn(status))
    *error.add_stack() = std::move(frame);
  return error;
}

absl::Status FromProto(const v1::Error& error) {
  const bool is_known =
      error.code() > 0 &&
      error.code() <= static_cast<int>(absl::StatusCode::kUnauthenticated);
  const auto code = is_known ? static_cast<absl::StatusCode>(error.code())
                             : absl::StatusCode::kUnknown;
  return WithDetail(
      absl::Status(code, error.message()),
      {.rule = error.rule(),
       .sites = {error.sites().begin(), error.sites().end()},
       .stack = PackedStack({error.stack().begin(), error.stack().end()})});
}

std::string LocationText(const v1::Program& program,
                         std::optional<int64_t> instruction) {
  const v1::Instruction* found = InstructionAt(program, instruction);
  if (found == nullptr) return "";
  const DebugInfo& info = program.debug_info();
  const DebugInfo::FileLineCol* frame =
      FrameOf(info, TraceAt(info, found->location()), 0);
  if (frame == nullptr) {
    return absl::StrCat("instruction ", instruction.value_or(0));
  }
  std::string place = AsUtf8(info.files(frame->file_index()));
  if (frame->has_line()) absl::StrAppend(&place, ":", frame->line());
  return place;
}

absl::Status AtUsersLine(const v1::Program& program,
                         const absl::Status& status) {
  const std::optional<int64_t> position = DetailOf(status).instruction;
  const v1::Instruction* instruction = InstructionAt(program, position);
  if (instruction == nullptr) return status;
  return WithStack(
      WithPrefix(status, absl::StrCat(LocationText(program, position), ": ",
                                      instruction->op().name())),
      program, position);
}

absl::Status CheckDebugInfo(const DebugInfo& info) {
  for (const auto& [id, frame] : info.frames_by_id()) {
    RETURN_IF_ERROR(CheckFrame(info, frame));
  }
  for (const auto& [name, trace] : info.traces()) {
    RETURN_IF_ERROR(CheckTrace(info, trace));
  }
  for (const auto& [id, trace] : info.traces_by_id()) {
    RETURN_IF_ERROR(CheckTrace(info, trace));
  }
  for (const auto& [name, id] : info.name_to_trace_id()) {
    if (info.traces_by_id().contains(id)) continue;
    return PlanError("the program's debug_info has the trace id ", id,
                     ", which is not in traces_by_id");
  }
  return absl::OkStatus();
}

std::vector<v1::StackFrame> StackAt(const DebugInfo& info,
                                    const std::string& location) {
  const DebugInfo::StackTrace* trace = TraceAt(info, location);
  std::vector<v1::StackFrame> stack;
  for (int depth = 0; depth < kMaxStackFrames; ++depth) {
    const DebugInfo::FileLineCol* given = FrameOf(info, trace, depth);
    if (given == nullptr) break;
    v1::StackFrame& frame = stack.emplace_back();
    frame.set_file(Shortened(info.files(given->file_index())));
    frame.set_line(std::max(given->line(), 0));
    frame.set_column(std::max(given->col(), 0));
    frame.set_function(Shortened(given->func()));
    frame.set_code(Shortened(given->code()));
  }
  return stack;
}

absl::Status WithStack(const absl::Status& status, const DebugInfo& info,
                       const std::string& location) {
  if (status.ok()) return status;
  return WithDetail(status, {.stack = PackedStack(StackAt(info, location))});
}

absl::Status WithStack(const absl::Status& status, const v1::Program& program,
                       std::optional<int64_t> instruction) {
  const v1::Instruction* found = InstructionAt(program, instruction);
  if (found == nullptr) return status;
  return WithStack(status, program.debug_info(), found->location());
}

std::vector<v1::StackFrame> StackIn(const absl::Status& status) {
  v1::Error holder;
  if (!holder.ParseFromString(DetailOf(status).stack)) return {};
  return {holder.stack().begin(), holder.stack().end()};
}

std::string StackText(const std::vector<v1::StackFrame>& stack,
                      std::string_view indent) {
  std::string text;
  for (const v1::StackFrame& frame : stack) {
    absl::StrAppend(&text, indent, frame.file());
    if (frame.line() > 0) absl::StrAppend(&text, ":", frame.line());
    if (frame.line() > 0 && frame.column() > 0) {
      absl::StrAppend(&text, ":", frame.column());
    }
    if (!frame.function().empty()) {
      absl::StrAppend(&text, " in ", frame.function());
    }
    text += "\n";
    if (!frame.code().empty()) {
      absl::StrAppend(&text, indent, "  ", frame.code(), "\n");
    }
  }
  return text;
}

}  // namespace insitu
