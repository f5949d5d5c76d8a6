#include "server/coordinator/status/kept_plan.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/program/diagnostics.h"
#include "server/coordinator/explain.h"

namespace insitu {
namespace {

constexpr int kMaxKeptInstructions = 2000;
constexpr size_t kMaxKeptBytes = 128 << 10;

std::string BoundedPlanText(const Plan& plan, const v1::Program& outline) {
  std::string text = PlanText(plan, outline);
  if (text.size() <= kMaxKeptBytes) return text;
  return text.substr(0, kMaxKeptBytes) + "\nThe rest is left out.\n";
}

}  // namespace

KeptPlan::KeptPlan(std::string step, const std::shared_ptr<const Plan>& plan,
                   const v1::Program& program)
    : step_(std::move(step)), program_sha256_(plan->program_sha256) {
  size_t bytes = program.debug_info().ByteSizeLong();
  for (const v1::Instruction& instruction : program.instructions()) {
    bytes += instruction.location().size();
  }
  if (bytes > kMaxKeptBytes ||
      program.instructions_size() > kMaxKeptInstructions ||
      plan->stage_instructions > 4 * size_t{kMaxKeptInstructions}) {
    return;
  }
  plan_ = held_ = plan;
  debug_info_ = program.debug_info().SerializeAsString();
  locations_.reserve(program.instructions_size());
  for (const v1::Instruction& instruction : program.instructions()) {
    locations_.push_back(instruction.location());
  }
}

bool KeptPlan::IsOf(const Plan& plan) const {
  return plan.program_sha256 == program_sha256_;
}

void KeptPlan::Release() {
  if (held_.use_count() == 1) text_ = Text();
  held_ = nullptr;
}

v1::Program KeptPlan::Outline() const {
  v1::Program program;
  if (!program.mutable_debug_info()->ParseFromString(debug_info_)) {
    program.clear_debug_info();
  }
  for (const std::string& location : locations_) {
    program.add_instructions()->set_location(location);
  }
  return program;
}

std::string KeptPlan::Text() const {
  const std::shared_ptr<const Plan> plan = plan_.lock();
  return plan == nullptr ? text_ : BoundedPlanText(*plan, Outline());
}

std::vector<v1::StackFrame> KeptPlan::SourceLines() const {
  const v1::Program program = Outline();
  std::vector<v1::StackFrame> lines;
  for (const std::string& location :
       std::set<std::string>(locations_.begin(), locations_.end())) {
    std::vector<v1::StackFrame> stack = StackAt(program.debug_info(), location);
    if (!stack.empty()) lines.push_back(std::move(stack[0]));
  }
  auto place = [](const v1::StackFrame& frame) {
    return std::pair<const std::string&, int>(frame.file(), frame.line());
  };
  std::ranges::sort(lines, {}, place);
  lines.erase(std::ranges::unique(lines, {}, place).begin(), lines.end());
  return lines;
}

}  // namespace insitu
