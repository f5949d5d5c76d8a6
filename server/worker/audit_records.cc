#include "server/worker/audit_records.h"

#include <array>
#include <map>
#include <variant>

#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/program/value_codec.h"

namespace insitu {
namespace {

constexpr size_t kMaxAuditedMessageBytes = 2048;
constexpr int kMaxAuditedOutputs = 4096;
constexpr int kMaxAuditedMembers = 256;
constexpr int kMaxAuditedStrangers = 16;  // Unknown datasets, missing models.

// In the order of Value's kinds.
constexpr std::array<std::string_view, std::variant_size_v<Value::variant>>
    kValueKindNames = {"tensor", "sparse",   "sequence",
                       "map",    "optional", "table"};

void AddRules(const std::string& dataset, const Policy& policy,
              AuditOpening& opening) {
  AuditOpening::Rules& rules = *opening.add_policies();
  rules.set_dataset(dataset);
  *rules.mutable_policy() = PublishedPolicy(policy);
  for (const std::string& column : policy.hidden_columns) {
    rules.add_hidden_columns(BoundedText(column));
  }
}

AuditIntent::SecureRun GroupsOf(const v1::SecureRun& run) {
  AuditIntent::SecureRun listed;
  Fields all("insitu audited groups 1");
  int room = kMaxAuditedMembers;
  for (const v1::SecureRun::Group& group : run.groups()) {
    all.Add(group.members_size());
    for (const v1::SecureRun::Member& member : group.members())
      all.Add(member.site());
    if (group.members_size() > room) {
      listed.set_unlisted_sites(listed.unlisted_sites() + group.members_size());
    } else if (group.members_size() > 0) {
      room -= group.members_size();
      AuditIntent::SecureRun::Group& sites = *listed.add_groups();
      for (const v1::SecureRun::Member& member : group.members())
        sites.add_sites(BoundedText(member.site()));
    }
  }
  if (listed.unlisted_sites() > 0) listed.set_sha256(Sha256Hex(all.bytes()));
  return listed;
}

void DescribePart(const Tensor& tensor, AuditOutcome::Part& part) {
  part.set_type(NameOf(tensor.dtype()));
  part.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
  part.set_bytes(WireBytes(tensor));
}

absl::StatusOr<std::string> ElementsSha256(const Tensor& tensor) {
  ASSIGN_OR_RETURN(const Tensor dense, tensor.Contiguous());
  if (dense.dtype() != DType::kString) {
    return Sha256Hex(
        {dense.data<char>(), static_cast<size_t>(dense.ByteSize())});
  }
  Fields fields("text");
  for (const std::string& text : dense.elements<std::string>())
    fields.Add(text);
  return Sha256Hex(fields.bytes());
}

// Null for one beyond those that a record lists.
AuditOutcome::Output* AddAuditedOutput(int64_t bytes, AuditOutcome& outcome) {
  outcome.set_result("released");
  outcome.set_bytes(outcome.bytes() + bytes);
  if (outcome.outputs_size() < kMaxAuditedOutputs) return outcome.add_outputs();
  outcome.set_unlisted_outputs(outcome.unlisted_outputs() + 1);
  return nullptr;
}

}  // namespace

AuditOpening OpeningOf(const WorkerConfig& config) {
  AuditOpening opening;
  opening.set_site(config.name);
  opening.set_build(INSITU_VERSION);
  opening.set_plaintext(config.network.security.plaintext);
  AddRules("", config.policy, opening);
  for (const auto& [name, dataset] : config.datasets)
    AddRules(name, dataset.policy, opening);
  return opening;
}

AuditIntent IntentOf(const v1::RunStage& request,
                     const std::set<std::string>& own_datasets) {
  AuditIntent intent;
  intent.set_analyst(BoundedText(request.analyst(), kMaxAnalystBytes));
  intent.set_via("coordinator");
  intent.set_call(request.propose() ? "ProposeStage" : "RunStage");
  intent.set_session(BoundedText(request.key().session()));
  intent.set_job(request.key().job());
  intent.set_step(request.key().step());
  intent.set_epoch(request.key().epoch());
  intent.set_program(BoundedText(request.program()));
  intent.set_location(BoundedText(request.location(), kMaxAuditedMessageBytes));
  if (request.has_secure_run()) {
    *intent.mutable_secure_run() = GroupsOf(request.secure_run());
  }
  std::map<std::string_view, std::string_view> in_order;
  int strangers = 0;
  for (const auto& [name, version] : request.dataset_versions()) {
    if (own_datasets.contains(name) || ++strangers <= kMaxAuditedStrangers) {
      in_order[name] = version;
    }
  }
  for (const auto& [name, version] : in_order) {
    AuditIntent::Dataset& dataset = *intent.add_datasets();
    dataset.set_name(BoundedText(name));
    dataset.set_version(BoundedText(version));
  }
  return intent;
}

AuditIntent IntentOf(const Caller& caller, std::string_view call,
                     std::string_view subject) {
  AuditIntent intent;
  intent.set_analyst(BoundedText(caller.name(), kMaxAnalystBytes));
  if (caller.principal && caller.principal->role != Role::kAnalyst) {
    intent.set_role(RoleName(caller.principal->role));
  }
  intent.set_via(caller.relayed ? "relayed" : "direct");
  intent.set_call(BoundedText(call));
  intent.set_subject(BoundedText(subject));
  return intent;
}

AuditOutcome OutcomeOfStatus(const absl::Status& status) {
  AuditOutcome outcome;
  if (status.ok()) {
    outcome.set_result("done");
    return outcome;
  }
  const bool is_refusal =
      absl::IsPermissionDenied(status) || absl::IsUnauthenticated(status);
  outcome.set_result(is_refusal ? "refused" : "failed");
  outcome.set_code(absl::StatusCodeToString(status.code()));
  outcome.set_rule(BoundedText(DetailOf(status).rule));
  outcome.set_message(BoundedText(status.message(), kMaxAuditedMessageBytes));
  return outcome;
}

absl::StatusOr<AuditOutcome> OutcomeOfReleases(
    absl::Span<const Release> releases) {
  AuditOutcome outcome = OutcomeOfStatus(absl::OkStatus());
  for (const Release& release : releases) {
    int64_t bytes = 0;
    for (const Tensor& tensor : release.tensors) bytes += WireBytes(tensor);
    AuditOutcome::Output* output = AddAuditedOutput(bytes, outcome);
    if (output == nullptr) continue;
    output->set_dataset(release.dataset);
    output->set_op(release.op);
    if (!release.masked) output->set_rows(release.rows);
    output->set_masked(release.masked);
    output->set_withheld(release.withheld);
    for (const Tensor& tensor : release.tensors) {
      AuditOutcome::Part& part = *output->add_parts();
      DescribePart(tensor, part);
      ASSIGN_OR_RETURN(*part.mutable_sha256(), ElementsSha256(tensor));
    }
    if (!release.masked) continue;
    for (const TensorType& type : release.types) {
      AuditOutcome::Part& part = *output->add_behind_mask();
      part.set_type(NameOf(type.dtype));
      part.mutable_shape()->Assign(type.shape.begin(), type.shape.end());
    }
  }
  return outcome;
}

AuditOutcome OutcomeOfValues(absl::Span<const Value> values) {
  AuditOutcome outcome = OutcomeOfStatus(absl::OkStatus());
  for (const Value& value : values) {
    AuditOutcome::Part part;
    if (const auto* tensor = value.As<Tensor>()) {
      DescribePart(*tensor, part);
    } else {
      part.set_type(kValueKindNames[value.index()]);
      part.set_bytes(MemoryBytes(value));
    }
    if (auto* output =
            AddAuditedOutput(static_cast<int64_t>(part.bytes()), outcome)) {
      *output->add_parts() = std::move(part);
    }
  }
  return outcome;
}

AuditOutcome OutcomeOfMissingModels(absl::Span<const std::string> ids) {
  AuditOutcome outcome;
  outcome.set_result("models wanted");
  for (const std::string& id : ids.subspan(0, kMaxAuditedStrangers)) {
    outcome.add_models(BoundedText(id));
  }
  return outcome;
}

}  // namespace insitu
