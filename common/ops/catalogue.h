// The ops of our own domain, by name. docs/ops.md describes them.
#ifndef COMMON_OPS_CATALOGUE_H_
#define COMMON_OPS_CATALOGUE_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/ops/op_def.h"

namespace insitu {

inline constexpr std::string_view kDomain = "insitu";
inline constexpr int64_t kOpset = 1;

// In order of name. The declarations live as long as the process.
const std::vector<OpDef>& Catalogue();

// An empty domain and opset 0 mean the defaults.
absl::StatusOr<const OpDef*> FindOp(std::string_view name,
                                    std::string_view domain = "",
                                    int64_t opset = 0);

// The primitive that reads a dataset.
const OpDef& ReadOp();
// The primitives with which movable rows start, and come together again.
const OpDef& PartitionOp();
const OpDef& GatherOp();

// The families, one to a file.
void DeclareElementwiseOps(std::vector<OpDef>& ops);
void DeclareConversionOps(std::vector<OpDef>& ops);
void DeclareReductionOps(std::vector<OpDef>& ops);
void DeclareShapeOps(std::vector<OpDef>& ops);
void DeclareIndexingOps(std::vector<OpDef>& ops);
void DeclareLinearAlgebraOps(std::vector<OpDef>& ops);
void DeclareTableOps(std::vector<OpDef>& ops);
void DeclareCellOps(std::vector<OpDef>& ops);
void DeclareColumnOps(std::vector<OpDef>& ops);
void DeclareQrOps(std::vector<OpDef>& ops);
void DeclareQuantileOps(std::vector<OpDef>& ops);
void DeclareSurvivalOps(std::vector<OpDef>& ops);
void DeclareClusterOps(std::vector<OpDef>& ops);
void DeclareModelOps(std::vector<OpDef>& ops);
void DeclarePoolOps(std::vector<OpDef>& ops);
void DeclareNumericsOps(std::vector<OpDef>& ops);

}  // namespace insitu

#endif  // COMMON_OPS_CATALOGUE_H_
