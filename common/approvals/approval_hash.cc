#include "common/approvals/approval_hash.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/program/stage_digests.h"
#include "common/program/type_proto.h"

namespace insitu {
namespace {

constexpr size_t kShortHashDigits = 12;

// The position keeps two open inputs apart that are described alike, or one
// could be used in the place of the other.
std::string OpenInputDigest(const CoveredInput& input, size_t position) {
  Fields fields("insitu open input 1");
  fields.Add(position).Add(static_cast<uint64_t>(input.type.dtype));
  fields.Add(input.type.rank());
  for (int64_t length : input.type.shape) fields.Add(length);
  return fields.Add(input.open->description())
      .Add(input.open->formula())
      .Digest();
}

}  // namespace

absl::StatusOr<std::vector<CoveredInput>> CoveredInputs(
    const v1::RunStage& request, absl::Span<const Tensor> inputs) {
  const v1::Stage& stage = request.stage();
  if (std::ssize(inputs) != stage.inputs_size()) {
    return PlanError("the stage has ", stage.inputs_size(), " input(s), not ",
                     inputs.size());
  }
  absl::flat_hash_map<uint64_t, const v1::OpenInput*> open;
  for (const v1::OpenInput& input : request.open_inputs()) {
    open[input.id()] = &input;
  }
  std::vector<CoveredInput> covered(inputs.size());
  int open_count = 0;
  for (int i = 0; i < stage.inputs_size(); ++i) {
    CoveredInput& input = covered[i];
    ASSIGN_OR_RETURN(input.type, StaticTensorType(stage.inputs(i).type()));
    if (auto found = open.find(stage.inputs(i).id()); found != open.end()) {
      input.open = found->second;
      ++open_count;
      continue;
    }
    const TensorType given = {inputs[i].dtype(), inputs[i].shape()};
    if (given != input.type) {
      return PlanError("an input is ", TypeText(given), ", but the stage says ",
                       TypeText(input.type));
    }
    input.literal = &inputs[i];
  }
  if (open_count != request.open_inputs_size()) {
    return PlanError("each open input must be one of the stage's, once");
  }
  return covered;
}

absl::StatusOr<std::string> ApprovalHash(const v1::RunStage& request,
                                         absl::Span<const Tensor> inputs) {
  ASSIGN_OR_RETURN(const std::vector<CoveredInput> covered,
                   CoveredInputs(request, inputs));
  Strings digests(covered.size());
  for (size_t i = 0; i < covered.size(); ++i) {
    if (covered[i].open != nullptr) {
      digests[i] = OpenInputDigest(covered[i], i);
    } else {
      ASSIGN_OR_RETURN(digests[i], TensorDigest(*covered[i].literal));
    }
  }
  ASSIGN_OR_RETURN(const StageDigests stage,
                   StageDigests::Of(request.stage(), digests));
  return absl::BytesToHexString(
      Fields("insitu approval 1").Add(stage.whole).Digest());
}

absl::StatusOr<std::string> StructureHash(const v1::Stage& stage) {
  Strings types;
  for (const v1::Stage::Input& input : stage.inputs()) {
    ASSIGN_OR_RETURN(const TensorType type, StaticTensorType(input.type()));
    types.push_back(absl::StrCat(types.size(), " ", TypeText(type)));
  }
  ASSIGN_OR_RETURN(const StageDigests digests, StageDigests::Of(stage, types));
  return absl::BytesToHexString(digests.whole);
}

std::string_view ShortHash(std::string_view hash) {
  return hash.substr(0, kShortHashDigits);
}

}  // namespace insitu
