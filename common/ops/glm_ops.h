// What a generalised linear model computes for each row.
#ifndef COMMON_OPS_GLM_OPS_H_
#define COMMON_OPS_GLM_OPS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/ops/op_def.h"

namespace insitu {

// A family with its link.
enum class GlmFamily : uint8_t {
  kGaussian,
  kBinomial,
  kPoisson,
  kGammaInverse,
  kGammaLog,
};

struct NamedGlmFamily {
  GlmFamily id = GlmFamily::kGaussian;
  std::string_view name;
  std::string_view link;
};

// From the attributes `family` and `link`, both of which have defaults.
absl::StatusOr<NamedGlmFamily> FindGlmFamily(const Attributes& attributes);

void DeclareGlmOps(std::vector<OpDef>& ops);

}  // namespace insitu

#endif  // COMMON_OPS_GLM_OPS_H_
