#include "common/ops/unreadable_columns.h"

#include <limits>
#include <string>

#include "common/base/errors.h"
#include "common/ops/lazy_table.h"
#include "common/ops/lowering.h"

namespace insitu {
namespace {

absl::StatusOr<Operands> LowerBlankUnreadable(Lowering& lowering,
                                              const Operands& inputs,
                                              const Attributes& attributes) {
  const LazyTable& given = *inputs[0].table;
  if (given.finished()) return PlanError("takes a table of rows");
  Operand table = inputs[0];
  Strings reasons;
  for (const std::string& name : attributes.Get<Strings>("columns")) {
    ASSIGN_OR_RETURN(const ColumnSchema* column,
                     FindColumn(given.schema(), name));
    absl::Status problem = given.Exact(lowering, name).status();
    reasons.emplace_back(problem.message());
    if (problem.ok()) continue;
    if (!absl::IsFailedPrecondition(problem)) return problem;
    const Operand blank = lowering.Literal(
        column->kind == ColumnKind::kString
            ? Tensor::Scalar(std::string(kMissingString))
            : Tensor::Scalar(std::numeric_limits<double>::quiet_NaN()));
    ASSIGN_OR_RETURN(
        table, lowering.Call("table.assign", {table, blank}, {{"name", name}}));
  }
  return Operands{table,
                  lowering.Literal(Tensor::Vector<std::string>(reasons))};
}

}  // namespace

OpDef BlankUnreadableOp() {
  return {.name = "table.blank_unreadable",
          .inputs = {"table"},
          .attributes = {{"columns", AttributeType::kStrings, true}},
          .outputs = {"table", "reasons"},
          .takes_table = true,
          .lower = LowerBlankUnreadable};
}

}  // namespace insitu
