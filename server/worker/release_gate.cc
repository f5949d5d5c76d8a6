#include "server/worker/release_gate.h"

#include <algorithm>
#include <string>

#include "common/base/errors.h"
#include "common/ops/op_def.h"
#include "common/ops/shape_rules.h"
#include "server/engine/site_combiner.h"

namespace insitu {
namespace {

template <typename... Parts>
absl::Status Refusal(const Node& node, std::string_view rule,
                     const Parts&... parts) {
  return WithDetail(absl::PermissionDeniedError(absl::StrCat(parts...)),
                    {.rule = std::string(rule), .instruction = node.origin});
}

absl::Status CheckRows(const Node& node, int64_t rows, const Policy& policy) {
  if (rows == 0 || rows >= policy.min_rows) return absl::OkStatus();
  return Refusal(node, kMinRowsRule, "the result covers fewer than ",
                 policy.min_rows,
                 " rows (min_rows). Widen the filter, or exclude the site.");
}

absl::Status CheckSupport(const Node& node, const SupportCounters& support,
                          const Policy& policy) {
  const std::optional<ThinColumn> thin = support.FindThinColumn();
  if (!thin) return absl::OkStatus();
  const std::string problem = absl::StrCat(
      "covers fewer than ", policy.min_cell,
      " rows (min_cell). Merge levels, drop the term, or exclude the site.");
  if (!thin->operand) {
    return Refusal(node, kMinCellRule, "the product of the two vectors ",
                   problem);
  }
  // The coordinator, which knows the column's name, puts it in front.
  return WithDetail(Refusal(node, kMinCellRule, problem),
                    {.operand = *thin->operand, .column = thin->column});
}

absl::Status CheckWidth(const Graph& graph, const Node& node, int64_t rows) {
  if (!node.disclosure->product) return absl::OkStatus();
  for (ValueId operand : node.inputs) {
    const int64_t columns = ElementCount(graph.type(operand).shape);
    if (rows == 0 || 2 * columns <= rows) continue;
    return Refusal(node, kWidthRule, "an operand of this product has ", columns,
                   " column(s), more than half of the rows that it covers "
                   "(width). Use fewer columns, or exclude the site.");
  }
  return absl::OkStatus();
}

absl::Status WithholdCells(const Node& node, Combiner& combiner,
                           const Policy& policy, Release& release) {
  const Withheld withheld = combiner.WithholdSmallCells(policy.min_cell);
  // Rows that are in no cell do not count.
  RETURN_IF_ERROR(CheckRows(node, withheld.rows + withheld.rows_left, policy));
  if (withheld.rows > withheld.rows_left) {
    return Refusal(
        node, kCellsRule, "over half of the rows are in groups of fewer than ",
        policy.min_cell, " (cells). Merge groups, or exclude the site.");
  }
  // Or the difference from the released cells would be the withheld count.
  release.rows = withheld.rows_left;
  release.withheld = withheld.any;
  return absl::OkStatus();
}

// What the op's declaration alone rules out.
absl::Status CheckDeclaration(const Node& node, const Policy& policy) {
  if (!node.ReducesRows() || !node.disclosure) {
    return Refusal(
        node, kShapeRule,
        "the result still has one entry for each row, and only "
        "aggregates may leave (shape). Reduce over the rows, as sum, "
        "mean and X.T @ X do.");
  }
  const std::string_view permission = node.disclosure->permission;
  if (permission.empty() || std::ranges::count(policy.allow, permission) > 0) {
    return absl::OkStatus();
  }
  return Refusal(node, permission, "`", node.op->name,
                 "` over rows tells of single rows, so it needs a permission (",
                 permission, "). Ask the site to add `", permission,
                 "` to `allow`, or exclude the site.");
}

absl::Status CheckAggregate(const Graph& graph, const Node& node,
                            const PassOutput& result, const Policy& policy,
                            Release& release) {
  RETURN_IF_ERROR(CheckDeclaration(node, policy));
  RETURN_IF_ERROR(CheckRows(node, result.rows, policy));
  if (const SiteCombiner* whole = AsSiteCombiner(result.combiner.get())) {
    RETURN_IF_ERROR(
        WithDetail(whole->CheckRelease(policy.min_rows, policy.min_cell),
                   {.instruction = node.origin}));
  }
  RETURN_IF_ERROR(CheckSupport(node, result.support, policy));
  RETURN_IF_ERROR(CheckWidth(graph, node, result.rows));
  if (node.disclosure->flags) {
    result.combiner->WithholdSmallCells(policy.min_cell);
  }
  if (!node.disclosure->cells) return absl::OkStatus();
  return WithholdCells(node, *result.combiner, policy, release);
}

}  // namespace

absl::Status CheckBeforeRunning(const Graph& graph, ValueId output,
                                int64_t dataset_rows, const Policy& policy) {
  if (policy.mode == Policy::Mode::kPublic) return absl::OkStatus();
  const Node& node = graph.ProducerOf(output);
  RETURN_IF_ERROR(CheckDeclaration(node, policy));
  // For a site that is too small altogether, min_rows is the better reason.
  if (dataset_rows < policy.min_rows) return absl::OkStatus();
  return CheckWidth(graph, node, dataset_rows);
}

bool AllowsModels(const Policy& policy) {
  return policy.mode == Policy::Mode::kPublic ||
         std::ranges::count(policy.allow, kModelsPermission) > 0;
}

absl::Status ModelsRefusal(std::optional<int64_t> instruction) {
  return WithDetail(
      absl::PermissionDeniedError(absl::StrCat(
          "running an ONNX model on the rows needs a permission (",
          kModelsPermission, "). Ask the site to add `", kModelsPermission,
          "` to `allow`, or exclude the site.")),
      {.rule = std::string(kModelsPermission), .instruction = instruction});
}

int64_t SupportThreshold(const Policy& policy) {
  return policy.mode == Policy::Mode::kPublic ? 0 : policy.min_cell;
}

absl::StatusOr<Release> Gate(const Graph& graph, ValueId output,
                             PassOutput result, const Policy& policy) {
  const Node& node = graph.ProducerOf(output);
  Release release = {.rows = result.rows,
                     .dataset = graph.sources()[graph.SourceOf(output)].dataset,
                     .additive = node.ReducesRows() && node.disclosure
                                     ? node.disclosure->additive
                                     : AdditiveForm::kNone,
                     .op = node.op->name,
                     .instruction = node.origin};
  if (policy.mode != Policy::Mode::kPublic) {
    RETURN_IF_ERROR(CheckAggregate(graph, node, result, policy, release));
  }
  if (node.disclosure && node.disclosure->flags) release.rows = 0;
  if (result.combiner != nullptr) {
    ASSIGN_OR_RETURN(release.tensors, result.combiner->TakeState());
  } else {
    ASSIGN_OR_RETURN(release.tensors.emplace_back(),
                     JoinRows(graph.type(output), result.blocks));
  }
  for (const Tensor& tensor : release.tensors) {
    release.types.push_back({tensor.dtype(), tensor.shape()});
  }
  return release;
}

absl::Status CheckMasked(const Release& release, const Policy& policy) {
  if (release.masked || !policy.secure_aggregation) return absl::OkStatus();
  return WithDetail(absl::PermissionDeniedError(absl::StrCat(
                        "results may leave only under secure aggregation, "
                        "which the coordinator did not use (",
                        kSecureAggregationRule, ").")),
                    {.rule = std::string(kSecureAggregationRule),
                     .instruction = release.instruction});
}

absl::Status AsRefusalIfAboutRows(const absl::Status& compile_error) {
  const ErrorDetail detail = DetailOf(compile_error);
  if (detail.rule != kShapeRule) return compile_error;
  return WithDetail(absl::PermissionDeniedError(
                        absl::StrCat(compile_error.message(), " (shape).")),
                    detail);
}

}  // namespace insitu
