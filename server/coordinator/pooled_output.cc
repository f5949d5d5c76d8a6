#include "server/coordinator/pooled_output.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "server/aggregation/addends.h"
#include "server/engine/kernel.h"
#include "server/engine/row_pass.h"

namespace insitu {
namespace {

std::string WithheldWarning(std::string_view sites) {
  return absl::StrCat(
      sites,
      " withheld small cells (min_cell). Rows marked `partial` may lack "
      "their part, and a group that no site could release is absent.");
}

// Of the outputs of an op with cells, only `partial` is boolean.
bool FlagsAnyCell(const Tensor& output) {
  return output.dtype() == DType::kBool &&
         std::ranges::count(output.elements<bool>(), true) > 0;
}

}  // namespace

absl::StatusOr<Tensors> PooledOutput::EmptyState() const {
  ASSIGN_OR_RETURN(const std::unique_ptr<Combiner> empty,
                   MakeCombiner(graph_, node()));
  return empty->TakeState();
}

AdditiveForm PooledOutput::form() const {
  return node().disclosure.value_or(Disclosure()).additive;
}

absl::Status PooledOutput::AddMasked(const Tensor& words) {
  if (!masked_total_) {
    ASSIGN_OR_RETURN(const Tensors empty, EmptyState());
    ASSIGN_OR_RETURN(masked_total_, ZeroAddend(form(), empty));
  }
  return masked_total_->Add(words);
}

absl::Status PooledOutput::Add(const std::string& site,
                               const v1::StageResult::Output& heading,
                               const Tensors& part) {
  if (heading.masked() != is_masked_) {
    return absl::UnimplementedError(
        "the worker does not do secure aggregation as it was asked to; upgrade "
        "it");
  }
  const bool reduces = node().ReducesRows();
  if ((is_masked_ && !reduces) ||
      ((is_masked_ || !reduces) && part.size() != 1)) {
    return MalformedStateError();
  }
  if (!node().disclosure.value_or(Disclosure()).flags) {
    rows_ += static_cast<uint64_t>(heading.rows());
  }
  if (heading.withheld()) withholding_sites_.push_back(site);
  if (!reduces) {
    shards_.push_back(part[0]);
    return absl::OkStatus();
  }
  if (combiner_ == nullptr) {
    ASSIGN_OR_RETURN(combiner_, MakeCombiner(graph_, node()));
  }
  return is_masked_ ? AddMasked(part[0]) : combiner_->Merge(part);
}

absl::Status PooledOutput::Unmask(RingVector total, Result& result) {
  ASSIGN_OR_RETURN(const Tensors empty, EmptyState());
  ASSIGN_OR_RETURN(const PooledState pooled,
                   DecodeTotal(form(), empty, std::move(total)));
  result.rows = pooled.rows;
  if (pooled.has_nan) {
    result.warning = absl::StrCat("the pooled `", node().op->name,
                                  "` holds NaN. Under secure aggregation, "
                                  "which site it comes from is not known.");
  }
  return combiner_->Merge(pooled.state);
}

absl::StatusOr<PooledOutput::Result> PooledOutput::Finish() {
  Result result = {.rows = static_cast<int64_t>(rows_)};
  if (!withholding_sites_.empty()) {
    result.warning = WithheldWarning(absl::StrJoin(withholding_sites_, ", "));
  }
  if (masked_total_) {
    RETURN_IF_ERROR(Unmask(*std::move(masked_total_), result));
  }
  // Files without rows give no part at all.
  if (combiner_ == nullptr && node().ReducesRows()) {
    ASSIGN_OR_RETURN(combiner_, MakeCombiner(graph_, node()));
  }
  if (combiner_ == nullptr) {
    ASSIGN_OR_RETURN(result.values.emplace_back(),
                     JoinRows(graph_.type(value_), std::exchange(shards_, {})));
  } else {
    ASSIGN_OR_RETURN(result.values, combiner_->Finalize());
  }
  // A site that masks its part does not say whether it withheld any of it.
  if (masked_total_ && node().disclosure.value_or(Disclosure()).cells &&
      std::ranges::any_of(result.values, FlagsAnyCell)) {
    absl::StrAppend(&result.warning, result.warning.empty() ? "" : " ",
                    WithheldWarning("One or more sites"));
  }
  return result;
}

}  // namespace insitu
