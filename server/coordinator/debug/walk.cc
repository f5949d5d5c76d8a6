#include "server/coordinator/debug/walk.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "common/base/errors.h"
#include "common/program/breakpoint.h"
#include "common/program/diagnostics.h"
#include "server/coordinator/debug/breakpoints.h"
#include "server/coordinator/debug/inspection.h"

namespace insitu {
namespace {

constexpr size_t kMaxValuesListed = 1000;

class Walk {
 public:
  Walk(v1::Program program, Prober& prober, const JobContext& context)
      : program_(std::move(program)),
        results_(LineResults(program_)),
        prober_(prober),
        context_(context) {}

  absl::Status Run(bool is_stepping, PauseDesk& desk) {
    std::optional<v1::Pause> step;
    for (uint32_t pauses = 0; position_ < program_.instructions_size();
         ++position_) {
      ASSIGN_OR_RETURN(std::optional<v1::Pause> pause, AtBreakpoint());
      for (uint64_t id : program_.instructions(position_).outputs()) {
        if (!is_stepping || step || !results_.contains(id)) continue;
        step = PauseAt(id);
        step->set_reason(absl::StrCat("a step to %", id));
      }
      // A step waits for the line's own breakpoints, so as to pause there once.
      if (!pause && !IsMark(position_ + 1)) pause = step;
      if (!pause) continue;
      step.reset();
      current_ = pause->value();
      pause->set_number(++pauses);
      ASSIGN_OR_RETURN(const v1::DebugRequest::Resume resume,
                       desk.Pause(*std::move(pause), context_.check_analyst,
                                  [this](const auto& request, auto& response) {
                                    return Handle(request, response);
                                  }));
      if (resume == v1::DebugRequest::RESUME_FINISH) break;
      is_stepping = resume == v1::DebugRequest::RESUME_STEP;
    }
    return absl::OkStatus();
  }

 private:
  bool IsMark(int position) const {
    return position < program_.instructions_size() &&
           program_.instructions(position).outputs().empty();
  }

  v1::Pause PauseAt(uint64_t value) const {
    v1::Pause pause;
    pause.set_line(LocationText(program_, position_));
    pause.set_value(value);
    return pause;
  }

  absl::StatusOr<std::optional<v1::Pause>> AtBreakpoint() {
    const v1::Instruction& instruction = program_.instructions(position_);
    if (!IsBreakpoint(instruction)) return std::nullopt;
    // Once for each value, however many breakpoints name its line.
    if (IsMark(position_) && current_ == instruction.inputs(0)) {
      return std::nullopt;
    }
    ASSIGN_OR_RETURN(const auto attributes,
                     BreakpointAttributes::Of(instruction));
    if (!attributes.at.empty()) return std::nullopt;
    v1::Pause pause = PauseAt(IsMark(position_) ? instruction.inputs(0)
                                                : instruction.outputs(0));
    const std::string value = absl::StrCat("%", pause.value());
    const std::string& when = attributes.when;
    if (when.empty() && instruction.inputs_size() == 1) {
      pause.set_reason("a breakpoint on " + value);
      return pause;
    }
    const absl::StatusOr<bool> holds =
        ConditionHolds(prober_, instruction, when);
    RETURN_IF_ERROR(context_.stop.Check());
    if (!holds.ok()) {
      // A site refuses to tell of one or two NaNs, and those are worth a pause.
      pause.set_reason("the condition on " + value + " could not be evaluated");
      *pause.mutable_condition_error() = ToProto(holds.status());
    } else if (!*holds) {
      return std::nullopt;
    } else if (when.empty()) {
      pause.set_reason("the condition on " + value + " holds");
    } else {
      const char* kind = when == "inf" ? "an infinity" : "a NaN or an infinity";
      pause.set_reason(
          absl::StrCat(value, " has ", when == "nan" ? "a NaN" : kind));
    }
    return pause;
  }

  absl::Status Handle(const v1::DebugRequest& request,
                      v1::DebugResponse& response) {
    if (request.has_list_values()) {
      return List(request.list_values().all(), response);
    }
    if (request.has_inspect()) return Inspect(request.inspect(), response);
    return AddLineBreakpoints(request.add_breakpoint().at(),
                              request.add_breakpoint().when(), position_ + 1,
                              program_);
  }

  absl::flat_hash_set<uint64_t> LiveIds() const {
    absl::flat_hash_set<uint64_t> live(program_.outputs().begin(),
                                       program_.outputs().end());
    if (current_) live.insert(*current_);
    for (const v1::Instruction& later :
         program_.instructions() | std::views::drop(position_ + 1)) {
      live.insert(later.inputs().begin(), later.inputs().end());
    }
    return live;
  }

  void AddOrigin(int position, bool is_live, v1::DebugValue& value) const {
    const v1::Instruction& instruction = program_.instructions(position);
    value.set_op(instruction.op().name());
    *value.mutable_inputs() = instruction.inputs();
    value.set_line(LocationText(program_, position));
    value.set_live(is_live);
  }

  absl::Status List(bool all, v1::DebugResponse& response) {
    const absl::flat_hash_set<uint64_t> live = LiveIds();
    std::vector<uint64_t> ids;
    std::vector<int> positions;
    for (int i = position_; i >= 0; --i) {
      for (uint64_t id :
           std::views::reverse(program_.instructions(i).outputs())) {
        if ((!all && !live.contains(id)) || ids.size() == kMaxValuesListed) {
          continue;
        }
        ids.push_back(id);
        positions.push_back(i);
      }
    }
    StepRecording recording =
        prober_.Record(program_.instructions(position_).location());
    ASSIGN_OR_RETURN(auto described, prober_.Describe(recording, ids));
    for (size_t i = ids.size(); i-- > 0;) {
      AddOrigin(positions[i], live.contains(ids[i]), described[i].value);
      *response.add_values() = std::move(described[i].value);
    }
    return absl::OkStatus();
  }

  absl::Status Inspect(const v1::DebugRequest::Inspect& request,
                       v1::DebugResponse& response) {
    for (int i = position_; i >= 0; --i) {
      const v1::Instruction& instruction = program_.instructions(i);
      if (std::ranges::count(instruction.outputs(), request.value()) == 0) {
        continue;
      }
      ASSIGN_OR_RETURN(*response.mutable_inspection(),
                       InspectValue(prober_, request, instruction.location()));
      AddOrigin(i, LiveIds().contains(request.value()),
                *response.mutable_inspection()->mutable_value());
      return absl::OkStatus();
    }
    return PlanError("no instruction so far has given %", request.value(),
                     "; it is a constant, or comes later, or is no value");
  }

  v1::Program program_;
  const absl::flat_hash_set<uint64_t> results_;
  Prober& prober_;
  const JobContext& context_;
  int position_ = 0;
  std::optional<uint64_t> current_;  // The value of the latest pause.
};

}  // namespace

absl::Status WalkProgram(v1::Program program, bool pauses_at_start,
                         Prober& prober, const JobContext& context,
                         PauseDesk& desk) {
  return Walk(std::move(program), prober, context).Run(pauses_at_start, desk);
}

}  // namespace insitu
