#include "server/worker/site_audit.h"

#include <chrono>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/log/log.h"
#include "common/approvals/approval_hash.h"
#include "common/approvals/stage_text.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/program/stage_digests.h"
#include "server/worker/audit_records.h"

namespace insitu {
namespace {

constexpr std::chrono::seconds kLongestAuditWait(30);
constexpr size_t kMaxAuditedTextBytes = 1 << 20;

// The system's codes would pass for a policy's refusal, or a missing model.
absl::Status AsAuditError(const absl::Status& status) {
  if (status.ok()) return status;
  return absl::InternalError(absl::StrCat(
      "the site releases nothing while it cannot write its audit log: ",
      status.message()));
}

// A letter for each input, for whether it is open.
std::string OpennessOfInputs(const v1::RunStage& request) {
  absl::flat_hash_set<uint64_t> open;
  for (const v1::OpenInput& input : request.open_inputs())
    open.insert(input.id());
  std::string letters;
  for (const v1::Stage::Input& input : request.stage().inputs()) {
    letters += open.contains(input.id()) ? 'o' : 'f';
  }
  return letters;
}

// So that a filter which moves does not look like one question repeated. Empty
// if there are none.
absl::StatusOr<std::string> OpenValuesHash(const v1::RunStage& request,
                                           absl::Span<const Tensor> inputs) {
  if (request.open_inputs().empty() || request.propose()) return "";
  const std::string openness = OpennessOfInputs(request);
  Fields fields("insitu open values 1");
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (openness[i] != 'o') continue;
    ASSIGN_OR_RETURN(const std::string digest, TensorDigest(inputs[i]));
    fields.Add(digest);
  }
  return Sha256Hex(fields.bytes());
}

}  // namespace

absl::Status SiteAudit::Entry::AwaitIntent() {
  if (receipt_.valid()) {
    AuditLog::Receipt receipt = std::move(receipt_);
    intent_ = receipt.wait_for(kLongestAuditWait) == std::future_status::ready
                  ? receipt.get()
                  : absl::DeadlineExceededError("the disk does not answer");
  }
  return AsAuditError(intent_.status());
}

absl::Status SiteAudit::Entry::Finish(AuditOutcome outcome) {
  RETURN_IF_ERROR(AwaitIntent());
  if (log_ == nullptr) return absl::OkStatus();
  AuditRecord record;
  outcome.set_intent(*intent_);
  *record.mutable_outcome() = std::move(outcome);
  return AsAuditError(log_->Write(std::move(record)));
}

SiteAudit::SiteAudit(const WorkerConfig& config)
    : is_on_(config.audit),
      folder_(config.state / kAuditFolderName),
      opening_(OpeningOf(config)) {
  for (const auto& [name, dataset] : config.datasets) datasets_.insert(name);
}

absl::Status SiteAudit::Open(AuditLogOptions options) {
  if (!is_on_) {
    LOG(WARNING) << "the audit log is off";
    return absl::OkStatus();
  }
  auto log = AuditLog::Open(folder_, opening_, std::move(options));
  RETURN_IF_ERROR(
      WithPrefix(log.status(),
                 absl::StrCat("cannot write the audit log in ",
                              folder_.string(), ", under the `state` folder")));
  log_ = *std::move(log);
  return absl::OkStatus();
}

SiteAudit::Entry SiteAudit::Begin(
    AuditIntent intent, std::shared_ptr<const AuditRecord> stage_text) {
  Entry entry;
  if (log_ == nullptr) {
    entry.intent_ = absl::FailedPreconditionError("it is not open");
    return entry;
  }
  AuditRecord record;
  *record.mutable_intent() = std::move(intent);
  entry.log_ = log_.get();
  entry.receipt_ = log_->Commit(std::move(record), std::move(stage_text));
  return entry;
}

std::shared_ptr<const AuditRecord> SiteAudit::TextRecordOf(
    const v1::RunStage& request, absl::Span<const Tensor> inputs) {
  const std::string openness = OpennessOfInputs(request);
  std::string key =
      absl::StrCat(openness, ":", request.stage().SerializeAsString());
  if (auto known = stage_texts_.Find(key)) return known;
  const absl::StatusOr<std::string> structure = StructureHash(request.stage());
  if (!structure.ok()) return nullptr;
  const absl::StatusOr<std::string> text =
      StageText(request, inputs, Literals::kHidden);
  auto record = std::make_shared<AuditRecord>();
  internal::AuditStageText& stored = *record->mutable_stage_text();
  stored.set_structure(Sha256Hex(Fields("insitu audited structure 1")
                                     .Add(*structure)
                                     .Add(openness)
                                     .bytes()));
  stored.set_text(BoundedText(
      text.ok() ? *text
                : absl::StrCat("No text: ", text.status().message(), "\n"),
      kMaxAuditedTextBytes));
  stage_texts_.Insert(std::move(key), record, record->SpaceUsedLong());
  return record;
}

SiteAudit::Entry SiteAudit::BeginStage(const v1::RunStage& request,
                                       absl::Span<const Tensor> inputs) {
  if (!is_on_) return {};
  AuditIntent intent = IntentOf(request, datasets_);
  std::shared_ptr<const AuditRecord> text;
  if (absl::StatusOr<std::string> hash = ApprovalHash(request, inputs);
      hash.ok()) {
    intent.set_stage(*std::move(hash));
    intent.set_open_values(OpenValuesHash(request, inputs).value_or("unknown"));
    text = TextRecordOf(request, inputs);
  }
  if (text != nullptr) intent.set_structure(text->stage_text().structure());
  return Begin(std::move(intent), std::move(text));
}

SiteAudit::Entry SiteAudit::BeginCall(const Caller& caller,
                                      std::string_view call,
                                      std::string_view subject) {
  if (!is_on_) return {};
  return Begin(IntentOf(caller, call, subject), nullptr);
}

void SiteAudit::Note(AuditIntent intent, const absl::Status& why) {
  if (log_ == nullptr) return;
  AuditRecord record;
  *record.mutable_intent() = std::move(intent);
  *record.mutable_outcome() = OutcomeOfStatus(why);
  log_->Commit(std::move(record));
}

void SiteAudit::NoteUnstarted(const v1::RunStage& request,
                              const absl::Status& why) {
  Note(IntentOf(request, datasets_), why);
}

void SiteAudit::NoteRefusal(std::string_view method, const Caller& caller,
                            const absl::Status& why) {
  Note(IntentOf(caller, method, ""), why);
}

}  // namespace insitu
