#include "server/procedures/catalogue.h"

#include <algorithm>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"

namespace insitu::procedures {

absl::StatusOr<const ProcedureDef*> FindProcedure(std::string_view name) {
  static const absl::NoDestructor<std::vector<ProcedureDef>> kAll([] {
    std::vector<ProcedureDef> all;
    DeclareSummaries(all);
    DeclareRegression(all);
    DeclareSurvival(all);
    DeclareClusters(all);
    DeclareValidation(all);
    std::ranges::sort(all, {}, &ProcedureDef::name);
    return all;
  }());
  std::vector<std::string_view> names;
  for (const ProcedureDef& procedure : *kAll) {
    if (procedure.name == name) return &procedure;
    names.push_back(procedure.name);
  }
  return PlanError("there is no procedure `", name, "`; the procedures are ",
                   absl::StrJoin(names, ", "));
}

}  // namespace insitu::procedures
