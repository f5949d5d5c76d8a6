#include "server/worker/aggregator.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/log/log.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/program/stage_digests.h"
#include "server/aggregation/addends.h"
#include "server/aggregation/key_ring.h"
#include "server/aggregation/masks.h"

namespace insitu {
namespace {

template <typename... Parts>
absl::Status RefusalToMask(std::optional<int64_t> instruction,
                           const Parts&... parts) {
  return WithDetail(absl::PermissionDeniedError(absl::StrCat(parts...)),
                    {.rule = std::string(kSecureAggregationRule),
                     .instruction = instruction});
}

// A release that is to leave masked.
struct ToMask {
  size_t position;  // Among the stage's outputs.
  const v1::SecureRun::Group* group;
};

absl::StatusOr<std::vector<ToMask>> FindOutputsToMask(
    const v1::RunStage& request) {
  std::multimap<uint64_t, size_t> positions;
  for (const v1::Stage::Output& output : request.stage().outputs()) {
    positions.emplace(output.id(), positions.size());
  }
  std::vector<ToMask> found;
  for (const v1::SecureRun::Group& group : request.secure_run().groups()) {
    for (uint64_t id : group.outputs()) {
      // Two outputs of one id would get one mask.
      if (positions.count(id) != 1) {
        return PlanError("a secure run must name each of its outputs once");
      }
      found.push_back({positions.extract(id).mapped(), &group});
    }
  }
  return found;
}

absl::Status CheckSiteCount(const v1::SecureRun::Group& group,
                            std::optional<int64_t> instruction) {
  const int sites = group.members_size();
  if (sites >= kFewestSites && sites <= kMostSites) return absl::OkStatus();
  return RefusalToMask(instruction, "masks need at least ", kFewestSites,
                       " sites with the dataset, and at most ", kMostSites,
                       " (secure_aggregation). With fewer, one site could "
                       "work out another's part.");
}

absl::Status CheckOutputToMask(const std::string& site,
                               const v1::RunStage& request,
                               const v1::SecureRun::Group& group,
                               const Release& release) {
  RETURN_IF_ERROR(CheckIsSum(release));
  RETURN_IF_ERROR(CheckSiteCount(group, release.instruction));
  const auto& members = group.members();
  const auto own =
      std::ranges::find(members, site, &v1::SecureRun::Member::site);
  if (own == members.end() ||
      own->dataset_version() !=
          request.dataset_versions().at(release.dataset) ||
      std::ranges::adjacent_find(members, std::ranges::greater_equal(),
                                 &v1::SecureRun::Member::site) !=
          members.end()) {
    return PlanError(
        "a secure run's sites must be in order, and include this one with its "
        "dataset's version");
  }
  return absl::OkStatus();
}

absl::StatusOr<StageDigests> DigestsByValue(const v1::Stage& stage,
                                            absl::Span<const Tensor> inputs) {
  Strings digests;
  for (const Tensor& input : inputs) {
    ASSIGN_OR_RETURN(digests.emplace_back(), TensorDigest(input));
  }
  return StageDigests::Of(stage, digests);
}

// Masks cancel only among sites that agree on all of this.
std::string BindingOf(uint64_t id, const std::string& computation,
                      const v1::SecureRun::Group& group) {
  Fields fields("insitu masked output 1");
  fields.Add(id).Add(computation);
  for (const v1::SecureRun::Member& member : group.members()) {
    fields.Add(member.site()).Add(member.dataset_version());
  }
  return fields.Digest();
}

}  // namespace

absl::Status CheckIsSum(const Release& release) {
  if (release.additive != AdditiveForm::kNone) return absl::OkStatus();
  return RefusalToMask(release.instruction, "the result of `", release.op,
                       "` is no sum over the rows, so it cannot be masked "
                       "(secure_aggregation). Use sums, counts, means, "
                       "variances and matrix products. Groups need declared "
                       "levels for every key.");
}

absl::Status CheckSiteCounts(const v1::SecureRun& run) {
  for (const v1::SecureRun::Group& group : run.groups()) {
    RETURN_IF_ERROR(CheckSiteCount(group, std::nullopt));
  }
  return absl::OkStatus();
}

Aggregator::Aggregator(std::string site, std::shared_ptr<Identity> identity)
    : site_(std::move(site)),
      keys_(identity == nullptr
                ? nullptr
                : std::make_unique<KeyRing>(std::move(identity),
                                            absl::Clock::GetRealClock())) {}

Aggregator::~Aggregator() = default;

std::optional<v1::KeyShare> Aggregator::Announce() {
  if (keys_ == nullptr) return std::nullopt;
  absl::StatusOr<v1::KeyShare> share = keys_->Announce();
  if (share.ok()) return *std::move(share);
  LOG(WARNING) << "cannot make a key share: " << share.status().message();
  return std::nullopt;
}

bool Aggregator::HasUnannouncedShare() {
  return keys_ != nullptr && keys_->HasUnannouncedShare();
}

absl::Status Aggregator::CheckCanMask(
    const v1::RunStage& request, absl::Span<const Release> releases) const {
  ASSIGN_OR_RETURN(const std::vector<ToMask> outputs,
                   FindOutputsToMask(request));
  for (const auto& [position, group] : outputs) {
    RETURN_IF_ERROR(
        CheckOutputToMask(site_, request, *group, releases[position]));
  }
  if (outputs.empty() || keys_ != nullptr) return absl::OkStatus();
  return RefusalToMask(releases[outputs[0].position].instruction,
                       "the site has no `identity` to sign a key share with "
                       "(secure_aggregation).");
}

absl::Status Aggregator::Mask(const v1::RunStage& request,
                              absl::Span<const Tensor> inputs,
                              std::vector<Release>& releases) {
  ASSIGN_OR_RETURN(const std::vector<ToMask> outputs,
                   FindOutputsToMask(request));
  if (outputs.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckCanMask(request, releases));
  const int first = releases[outputs[0].position].instruction;
  const v1::SecureRun& run = request.secure_run();
  const auto secrets = keys_->StartRun(run.nonce(), run.key_shares());
  if (absl::IsPermissionDenied(secrets.status())) {
    return RefusalToMask(first, secrets.status().message(),
                         " (secure_aggregation).");
  }
  RETURN_IF_ERROR(secrets.status());
  ASSIGN_OR_RETURN(const StageDigests digests,
                   DigestsByValue(request.stage(), inputs));

  for (const auto& [position, group] : outputs) {
    Release& release = releases[position];
    ASSIGN_OR_RETURN(
        RingVector addend,
        EncodeAddend(release.additive, release.tensors, release.rows));
    const std::string binding =
        BindingOf(request.stage().outputs(static_cast<int>(position)).id(),
                  digests.outputs[position], *group);
    for (const v1::SecureRun::Member& member : group->members()) {
      if (member.site() == site_) continue;
      const auto secret = secrets->find(member.site());
      if (secret == secrets->end()) {
        return RefusalToMask(
            release.instruction, "there is no key share of `", member.site(),
            "`, which needs an `identity` (secure_aggregation).");
      }
      // With the names in it, a site that signs another's key as its own cannot
      // make two of our masks cancel.
      const auto [low, high] = std::minmax(site_, member.site());
      RETURN_IF_ERROR(ApplyMask(
          secret->second, run.nonce(),
          Fields("insitu mask 1").Add(binding).Add(low).Add(high).Digest(),
          low == site_ ? RingVector::Sign::kPlus : RingVector::Sign::kMinus,
          addend));
    }
    release.tensors = {addend.words()};
    release.rows = 0;
    release.masked = true;
  }
  return absl::OkStatus();
}

}  // namespace insitu
