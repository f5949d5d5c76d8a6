#include "common/ops/catalogue.h"

#include <algorithm>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "common/base/errors.h"
#include "common/ops/unreadable_columns.h"

namespace insitu {

const std::vector<OpDef>& Catalogue() {
  static const absl::NoDestructor<std::vector<OpDef>> kOps([] {
    std::vector<OpDef> ops;
    DeclareElementwiseOps(ops);
    DeclareConversionOps(ops);
    DeclareReductionOps(ops);
    DeclareShapeOps(ops);
    DeclareIndexingOps(ops);
    DeclareLinearAlgebraOps(ops);
    DeclareTableOps(ops);
    ops.push_back(BlankUnreadableOp());
    DeclareCellOps(ops);
    DeclareColumnOps(ops);
    DeclareQrOps(ops);
    DeclareQuantileOps(ops);
    DeclareSurvivalOps(ops);
    DeclareClusterOps(ops);
    DeclareModelOps(ops);
    DeclarePoolOps(ops);
    DeclareNumericsOps(ops);
    std::ranges::sort(ops, {}, &OpDef::name);
    return ops;
  }());
  return *kOps;
}

absl::StatusOr<const OpDef*> FindOp(std::string_view name,
                                    std::string_view domain, int64_t opset) {
  if (!domain.empty() && domain != kDomain) {
    return PlanError("there is no op domain `", domain, "`, only `", kDomain,
                     "`");
  }
  if (opset != 0 && opset != kOpset) {
    return PlanError("opset ", opset, " of `", kDomain,
                     "` is not supported, only ", kOpset);
  }
  const std::vector<OpDef>& ops = Catalogue();
  auto found = std::ranges::lower_bound(ops, name, {}, &OpDef::name);
  if (found != ops.end() && found->name == name) return &*found;
  for (const OpDef& op : ops) {
    if (absl::EqualsIgnoreCase(op.name, name)) {
      return PlanError("there is no op `", name, "`; did you mean `", op.name,
                       "`?");
    }
  }
  return PlanError("there is no op `", name, "`");
}

const OpDef& ReadOp() {
  static const OpDef& op = *FindOp("read").value();
  return op;
}

const OpDef& PartitionOp() {
  static const OpDef& op = *FindOp("pool.partition").value();
  return op;
}

const OpDef& GatherOp() {
  static const OpDef& op = *FindOp("pool.gather").value();
  return op;
}

}  // namespace insitu
