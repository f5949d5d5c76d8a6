#include "server/worker/approval_desk.h"

#include <string_view>
#include <utility>

#include "absl/log/log.h"
#include "common/approvals/approval_hash.h"
#include "common/approvals/approval_store.h"
#include "common/approvals/expressions.h"
#include "common/approvals/stage_text.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr size_t kMaxStoredClaimBytes = 256;

// Keeps the end, which has a path's file name. `claim` is UTF-8, and stays so.
std::string BoundedClaim(std::string_view claim) {
  if (claim.size() <= kMaxStoredClaimBytes) return std::string(claim);
  claim.remove_prefix(claim.size() - kMaxStoredClaimBytes);
  while (!claim.empty() && (claim[0] & 0xc0) == 0x80) claim.remove_prefix(1);
  return absl::StrCat("...", claim);
}

// The hash does not cover this, so it says that it is the policy's doing.
std::string MaskingText(const OpenDatasets& datasets) {
  std::string text;
  for (const auto& [name, dataset] : datasets) {
    if (!dataset.policy.secure_aggregation) continue;
    absl::StrAppend(
        &text, "While the policy of ", NameText(name),
        " has `secure_aggregation`, its results and numbers of rows "
        "leave only masked.\n");
  }
  return text;
}

}  // namespace

bool ApprovalDesk::IsApproved(const std::string& hash) const {
  const absl::Status found = ApprovalStore(state_)
                                 .Read(ApprovalStore::Shelf::kApproved, hash)
                                 .status();
  if (absl::IsDataLoss(found)) {
    LOG(WARNING) << "ignoring the approval of " << ShortHash(hash) << ": "
                 << found.message();
  }
  return found.ok();
}

absl::Status ApprovalDesk::List(const std::string& hash,
                                const v1::RunStage& request,
                                absl::Span<const Tensor> inputs,
                                absl::Span<const TensorType> output_types,
                                const OpenDatasets& datasets) {
  ApprovalStore::Record record;
  record.set_hash(hash);
  ASSIGN_OR_RETURN(*record.mutable_text(),
                   StageText(request, inputs, Literals::kShown, output_types));
  *record.mutable_text() += MaskingText(datasets);
  ApprovalStore::Record::Claims& claims = *record.mutable_claims();
  claims.set_analyst(BoundedClaim(request.analyst()));
  claims.set_location(BoundedClaim(request.location()));
  claims.set_program(BoundedClaim(request.program()));
  absl::MutexLock lock(listing_);
  return ApprovalStore(state_).AddPending(std::move(record), absl::Now());
}

absl::Status ApprovalDesk::Refuse(const std::string& hash,
                                  const v1::RunStage& request,
                                  absl::Span<const Tensor> inputs,
                                  absl::Span<const TensorType> output_types,
                                  const OpenDatasets& datasets) {
  const absl::Status listed =
      List(hash, request, inputs, output_types, datasets);
  std::string remedy =
      "It is pending: ask the site's operator to run `insitu approve`";
  if (!listed.ok()) {
    LOG(WARNING) << "cannot list stage " << ShortHash(hash)
                 << " for approval: " << listed.message();
    remedy =
        absl::StrCat("It is not pending either, because ", listed.message(),
                     ". Tell the site's operator, who needs the hash ", hash,
                     " to approve it unseen");
  }
  return WithDetail(
      absl::PermissionDeniedError(
          absl::StrCat("stage ", ShortHash(hash), " is not approved (",
                       kApprovalRule, "). ", remedy, ", or exclude the site.")),
      {.rule = std::string(kApprovalRule)});
}

}  // namespace insitu
