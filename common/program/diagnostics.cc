#include "common/program/diagnostics.h"

#include "absl/strings/escaping.h"
#include "common/base/errors.h"
#include "utf8_validity.h"

namespace insitu {
namespace {

using DebugInfo = v1::GraphDebugInfo;

// A proto3 string that is not UTF-8 makes its whole message unreadable.
std::string AsUtf8(std::string_view text) {
  return utf8_range::IsStructurallyValid(text) ? std::string(text)
                                               : absl::CHexEscape(text);
}

template <typename Map, typename Key>
const Map::mapped_type* Lookup(const Map& map, const Key& key) {
  auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

const DebugInfo::FileLineCol* InnermostFrame(const DebugInfo& info,
                                             const std::string& location) {
  const uint64_t* id = Lookup(info.name_to_trace_id(), location);
  const DebugInfo::StackTrace* trace = id != nullptr
                                           ? Lookup(info.traces_by_id(), *id)
                                           : Lookup(info.traces(), location);
  if (trace == nullptr) return nullptr;
  if (trace->frame_id_size() > 0) {
    return Lookup(info.frames_by_id(), trace->frame_id(0));
  }
  return trace->file_line_cols_size() > 0 ? &trace->file_line_cols(0) : nullptr;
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
  return error;
}

absl::Status FromProto(const v1::Error& error) {
  const bool is_known =
      error.code() > 0 &&
      error.code() <= static_cast<int>(absl::StatusCode::kUnauthenticated);
  const auto code = is_known ? static_cast<absl::StatusCode>(error.code())
                             : absl::StatusCode::kUnknown;
  return WithDetail(absl::Status(code, error.message()),
                    {.rule = error.rule(),
                     .sites = {error.sites().begin(), error.sites().end()}});
}

std::string LocationText(const v1::Program& program,
                         std::optional<int64_t> instruction) {
  const v1::Instruction* found = InstructionAt(program, instruction);
  if (found == nullptr) return "";
  const DebugInfo& info = program.debug_info();
  const DebugInfo::FileLineCol* frame = InnermostFrame(info, found->location());
  if (frame == nullptr || frame->file_index() < 0 ||
      frame->file_index() >= info.files_size()) {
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
  return WithPrefix(status, absl::StrCat(LocationText(program, position), ": ",
                                         instruction->op().name()));
}

}  // namespace insitu
