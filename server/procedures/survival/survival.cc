#include "server/procedures/survival/survival.h"

#include "common/base/errors.h"
#include "server/procedures/catalogue.h"

namespace insitu::procedures {
namespace {

bool HoldsNumbers(const InputColumn& column) {
  return column.kind == ColumnKind::kFloat ||
         column.kind == ColumnKind::kInteger ||
         column.kind == ColumnKind::kNull;
}

}  // namespace

absl::StatusOr<FollowUp> ReadFollowUp(const ProcedureCall& call) {
  const Option options = call.options();
  FollowUp follow_up;
  ASSIGN_OR_RETURN(follow_up.time, options["time"].Text());
  ASSIGN_OR_RETURN(follow_up.event, options["event"].Text());
  ASSIGN_OR_RETURN(follow_up.alpha,
                   options["alpha"].Number(1e-12, 1 - 1e-12, 0.05));
  ASSIGN_OR_RETURN(const InputColumn time, call.input().Find(follow_up.time));
  if (!HoldsNumbers(time)) {
    return PlanError("column `", time.name, "` holds ", ContentOf(time.kind),
                     ", but the time must be a number, such as a difference "
                     "of dates in days");
  }
  ASSIGN_OR_RETURN(const InputColumn event, call.input().Find(follow_up.event));
  if (!HoldsNumbers(event) && event.kind != ColumnKind::kBool) {
    return PlanError("column `", event.name, "` holds ", ContentOf(event.kind),
                     ", but the event must be 0 or 1; derive it with a "
                     "comparison");
  }
  return follow_up;
}

absl::Status NameBadColumn(const ProcedureCall& call, const absl::Status& error,
                           absl::Span<const Strings> operands) {
  const ErrorDetail detail = DetailOf(error);
  const auto operand = static_cast<size_t>(detail.operand.value_or(-1));
  const auto column = static_cast<size_t>(detail.column.value_or(-1));
  if (!call.input().sites.empty() || operand >= operands.size() ||
      column >= operands[operand].size()) {
    return error;
  }
  return WithDetail(
      absl::Status(error.code(),
                   absl::StrCat(error.message(), " The column is `",
                                operands[operand][column], "`.")),
      detail);
}

void DeclareSurvival(std::vector<ProcedureDef>& procedures) {
  procedures.push_back({.name = "kaplan_meier",
                        .options = {"time", "event", "grid", "by", "alpha"},
                        .run = KaplanMeier});
  procedures.push_back(
      {.name = "cox",
       .options = {"time", "event", "terms", "intercept", "alpha", "maxiter"},
       .run = Cox});
}

}  // namespace insitu::procedures
