#include "client/cli/audit/audit_listing.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/cli/text.h"
#include "common/audit/audit_line.h"
#include "common/base/errors.h"

namespace insitu::cli {
namespace {

using internal::AuditedRequest;

// More than a worker has in progress at once.
constexpr size_t kMaxOpenIntents = 8192;
constexpr size_t kShownHashDigits = 12;
constexpr std::string_view kMayHaveLeft = "may have left";

// Quoted unless it is one plain word, so that it cannot pass for more fields.
std::string Word(std::string_view text) {
  const bool is_plain = !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("._-@:/").find(c) != std::string_view::npos;
  });
  return is_plain ? std::string(text) : JsonString(text);
}

std::string ShortWord(std::string_view hash) {
  return Word(hash.substr(0, kShownHashDigits));
}

std::string WhoAndWhat(const AuditIntent& intent) {
  std::string text =
      intent.analyst().empty() ? "(anonymous)" : Word(intent.analyst());
  absl::StrAppend(
      &text, " (", intent.role(), intent.role().empty() ? "" : ", ",
      intent.via() == "coordinator" ? "named by the coordinator" : intent.via(),
      ")  ", Word(intent.call()));
  if (!intent.subject().empty())
    absl::StrAppend(&text, " ", Word(intent.subject()));
  if (!intent.stage().empty())
    absl::StrAppend(&text, " ", ShortWord(intent.stage()));
  return text;
}

void AddClaims(const AuditIntent& intent, std::vector<std::string>& lines) {
  if (intent.via() != "coordinator") return;
  std::string job =
      absl::StrCat("session ", Word(intent.session()), ", job ", intent.job(),
                   ", step ", intent.step(), ", epoch ", intent.epoch());
  if (!intent.program().empty())
    absl::StrAppend(&job, ", program ", ShortWord(intent.program()));
  if (!intent.location().empty())
    absl::StrAppend(&job, " at ", Word(intent.location()));
  lines.push_back(std::move(job));
  if (!intent.open_values().empty())
    lines.push_back("open inputs with the values " +
                    ShortWord(intent.open_values()));
  for (const AuditIntent::Dataset& dataset : intent.datasets()) {
    lines.push_back(absl::StrCat("dataset ", Word(dataset.name()), ", version ",
                                 Word(dataset.version())));
  }
  for (const AuditIntent::SecureRun::Group& group :
       intent.secure_run().groups()) {
    lines.push_back(
        "secure aggregation over " +
        absl::StrJoin(group.sites(), ", ",
                      [](std::string* out, const std::string& site) {
                        *out += Word(site);
                      }));
  }
  if (const uint64_t more = intent.secure_run().unlisted_sites(); more > 0) {
    lines.push_back(absl::StrCat("secure aggregation over ", more,
                                 " site(s) that are not listed"));
  }
}

std::string PartType(const AuditOutcome::Part& part) {
  return absl::StrCat(part.type(), "[", absl::StrJoin(part.shape(), ", "), "]");
}

std::string OutputLine(const AuditOutcome::Output& output) {
  std::string text = "left: ";
  if (!output.op().empty())
    absl::StrAppend(&text, output.op(), " of ", Word(output.dataset()), ", ");
  if (output.has_rows()) absl::StrAppend(&text, output.rows(), " rows, ");
  for (const AuditOutcome::Part& part : output.behind_mask())
    absl::StrAppend(&text, PartType(part), ", ");
  if (output.masked()) text += "masked, as ";
  if (output.withheld()) text += "some cells withheld, ";
  return text +
         absl::StrJoin(output.parts(), "; ",
                       [](std::string* out, const AuditOutcome::Part& part) {
                         absl::StrAppend(out, PartType(part), ", ",
                                         part.bytes(), " bytes");
                         if (!part.sha256().empty())
                           absl::StrAppend(out, ", sha256 ",
                                           ShortWord(part.sha256()));
                       });
}

void AddOutcome(const AuditOutcome& outcome, std::vector<std::string>& lines) {
  for (const AuditOutcome::Output& output : outcome.outputs())
    lines.push_back(OutputLine(output));
  if (outcome.unlisted_outputs() > 0) {
    lines.push_back(
        absl::StrCat("left: ", outcome.unlisted_outputs(), " more output(s)"));
  }
  if (!outcome.profile().empty()) {
    lines.push_back(absl::StrCat("left: ", Word(outcome.profile()),
                                 " times of instructions, for a profile"));
  }
  for (const std::string& model : outcome.models())
    lines.push_back("model " + Word(model));
  if (outcome.code().empty()) return;
  lines.push_back(absl::StrCat(
      outcome.code(),
      outcome.rule().empty() ? "" : ", rule " + Word(outcome.rule()), ": ",
      JsonString(outcome.message())));
}

std::string RequestBlock(const AuditedRequest& request) {
  std::vector<std::string> lines = {absl::StrCat(
      request.time(), "  #", request.number(), "  ",
      request.has_intent() ? WhoAndWhat(request.intent())
                           : "(its intent is in an earlier segment)",
      "  ", request.result())};
  if (request.outcome().outputs_size() > 0)
    absl::StrAppend(&lines[0], " ", request.outcome().bytes(), " bytes");
  AddClaims(request.intent(), lines);
  AddOutcome(request.outcome(), lines);
  if (!request.has_outcome()) {
    lines.emplace_back(
        "no outcome is recorded: it still runs, or the worker or its log "
        "failed first");
  }
  for (std::string& line : lines) line = Printable(line);
  return absl::StrJoin(lines, "\n    ") + "\n";
}

std::string OpeningLine(const AuditOpening& opening) {
  std::string text =
      opening.reason() == "start"
          ? absl::StrCat("worker ", Word(opening.site()), " started",
                         opening.plaintext() ? " in plain text" : "")
          : absl::StrCat("new segment (", Word(opening.reason()), ")");
  if (!opening.problem().empty())
    absl::StrAppend(&text, " after ", JsonString(opening.problem()));
  if (opening.has_torn())
    absl::StrAppend(&text, "; a torn line of ", opening.torn().bytes(),
                    " bytes is kept");
  if (opening.unrecorded() > 0) {
    absl::StrAppend(
        &text, "; ", opening.unrecorded(),
        " request(s) got nothing, since the log could not take them");
  }
  return text;
}

absl::Status PrintJsonLine(const google::protobuf::Message& message) {
  ASSIGN_OR_RETURN(const std::string json, AuditJson(message));
  // What is still to escape is in strings, and gets JSON's own escapes.
  return Print(Printable(json) + "\n");
}

// Returns the first damage that it passed over, if there was any.
absl::StatusOr<std::string> ForEachRecord(
    AuditReader& reader, absl::FunctionRef<absl::Status(AuditRecord&)> visit) {
  std::string damage;
  std::string previous;
  for (AuditLine line;;) {
    ASSIGN_OR_RETURN(const bool has_line, reader.Next(line));
    if (!has_line) return damage;
    if (line.is_unfinished) continue;
    absl::StatusOr<AuditRecord> record = ParseAuditLine(line.text);
    if (absl::IsUnimplemented(record.status()))
      return WithPrefix(record.status(), line.Place());
    if (damage.empty() && (!record.ok() || (!previous.empty() &&
                                            record->previous() != previous))) {
      damage = line.Place();
    }
    if (!record.ok()) continue;
    previous = record->hash();
    RETURN_IF_ERROR(visit(*record));
  }
}

absl::Status DamageError(const std::string& place) {
  if (place.empty()) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("the log is damaged at ", place,
                   ", so this may not be all; `insitu audit verify` says how"));
}

class RequestLister {
 public:
  RequestLister(const AuditFilter& filter, bool as_json)
      : filter_(filter), as_json_(as_json) {}

  absl::Status Add(AuditRecord& record) {
    if (record.opening().reason() == "start" || record.stopped()) {
      RETURN_IF_ERROR(KeepOpen(0));
    }
    if (record.has_opening())
      return ShowEvent(record, OpeningLine(record.opening()));
    if (record.stopped()) return ShowEvent(record, "worker stopped");
    if (!record.has_intent() && !record.has_outcome()) return absl::OkStatus();

    AuditedRequest request;
    request.set_number(record.number());
    request.set_time(record.time());
    if (record.has_intent()) {
      *request.mutable_intent() = std::move(*record.mutable_intent());
    } else if (auto open = open_.extract(record.outcome().intent())) {
      request = std::move(open.mapped());
    }
    if (!record.has_outcome()) {
      request.set_result(kMayHaveLeft);
      open_[record.number()] = std::move(request);
      return KeepOpen(kMaxOpenIntents);
    }
    request.set_result(record.outcome().result());
    *request.mutable_outcome() = std::move(*record.mutable_outcome());
    return Show(request);
  }

  // Shows the oldest intents without an outcome, until `count` are left.
  absl::Status KeepOpen(size_t count) {
    while (open_.size() > count) {
      RETURN_IF_ERROR(Show(open_.extract(open_.begin()).mapped()));
    }
    return absl::OkStatus();
  }

 private:
  bool IsRecent(const std::string& time) const {
    absl::Time parsed;
    return !absl::ParseTime(absl::RFC3339_full, time, &parsed, nullptr) ||
           parsed >= filter_.since;
  }

  absl::Status ShowEvent(const AuditRecord& record,
                         const std::string& text) const {
    if (as_json_ || filter_.analyst || filter_.dataset ||
        !IsRecent(record.time()))
      return absl::OkStatus();
    return Print(Printable(absl::StrCat(record.time(), "  #", record.number(),
                                        "  ", text)) +
                 "\n");
  }

  absl::Status Show(const AuditedRequest& request) const {
    const AuditIntent& intent = request.intent();
    auto is_of_dataset = [&](const std::string& name) {
      return std::ranges::count(intent.datasets(), name,
                                &AuditIntent::Dataset::name) > 0 ||
             std::ranges::count(request.outcome().outputs(), name,
                                &AuditOutcome::Output::dataset) > 0;
    };
    if ((filter_.analyst && intent.analyst() != *filter_.analyst) ||
        (filter_.dataset && !is_of_dataset(*filter_.dataset)) ||
        !IsRecent(request.time())) {
      return absl::OkStatus();
    }
    return as_json_ ? PrintJsonLine(request) : Print(RequestBlock(request));
  }

  const AuditFilter& filter_;
  const bool as_json_;
  std::map<uint64_t, AuditedRequest> open_;
};

}  // namespace

absl::Status ShowAuditedRequests(AuditReader& reader, const AuditFilter& filter,
                                 bool as_json) {
  RequestLister lister(filter, as_json);
  ASSIGN_OR_RETURN(const std::string damage,
                   ForEachRecord(reader, [&](AuditRecord& record) {
                     return lister.Add(record);
                   }));
  RETURN_IF_ERROR(lister.KeepOpen(0));
  return DamageError(damage);
}

absl::Status ShowAuditedStage(AuditReader& reader, const std::string& digits,
                              bool as_json) {
  std::map<std::string, internal::AuditStageText> texts;  // Of this segment.
  std::string stage;
  std::optional<internal::AuditStageText> found;
  auto look = [&](AuditRecord& record) -> absl::Status {
    if (record.has_opening()) texts.clear();
    if (record.has_stage_text())
      texts[record.stage_text().structure()] = record.stage_text();
    const AuditIntent& intent = record.intent();
    if (!intent.stage().starts_with(digits)) return absl::OkStatus();
    if (!stage.empty() && stage != intent.stage()) {
      return PlanError("the hashes of several stages start with ", digits,
                       "; give more digits");
    }
    stage = intent.stage();
    if (auto text = texts.find(intent.structure()); text != texts.end())
      found = text->second;
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const std::string damage, ForEachRecord(reader, look));
  if (found) {
    RETURN_IF_ERROR(as_json ? PrintJsonLine(*found)
                            : Print(PrintableLines(found->text())));
  } else if (damage.empty()) {
    return absl::NotFoundError(
        absl::StrCat("the log has no stage whose hash starts with ", digits));
  }
  return DamageError(damage);
}

}  // namespace insitu::cli
