#include "common/audit/audit_verifier.h"

#include <optional>
#include <utility>

#include "common/base/errors.h"

namespace insitu {
namespace {

class ChainVerifier {
 public:
  ChainVerifier(AuditReader& reader, const AuditAnchors& anchors)
      : reader_(reader), anchors_(anchors) {}

  absl::StatusOr<AuditSummary> Run() {
    bool has_noted_head =
        anchors_.head.empty() || anchors_.head == anchors_.after;
    while (true) {
      ASSIGN_OR_RETURN(const bool has_line, reader_.Next(line_));
      if (!has_line) break;
      if (line_.is_unfinished && !unfinished_) {
        unfinished_ = line_;
        continue;
      }
      RETURN_IF_ERROR(Accept());
      has_noted_head |= summary_.head.hash == anchors_.head;
    }
    if (summary_.records == 0) {
      return absl::DataLossError(
          "removed: the log has no record, though each segment starts with "
          "one");
    }
    if (!has_noted_head) {
      return absl::DataLossError(absl::StrCat(
          "no record up to the last, number ", summary_.head.number,
          ", has the hash ", anchors_.head,
          ": the log has been cut short or rewritten since that was noted"));
    }
    if (unfinished_) summary_.unfinished_bytes = unfinished_->text.size();
    return summary_;
  }

 private:
  template <typename... Parts>
  static absl::Status Fault(const AuditLine& line, const Parts&... parts) {
    return absl::DataLossError(absl::StrCat(line.Place(), ": ", parts...));
  }

  bool Follows(const AuditRecord& record) const {
    return record.number() == summary_.head.number + 1 &&
           record.previous() == summary_.head.hash;
  }

  absl::Status Accept() {
    const absl::StatusOr<AuditRecord> record = ParseAuditLine(line_.text);
    if (absl::IsUnimplemented(record.status())) {
      return WithPrefix(record.status(), line_.Place());
    }
    if (!record.ok()) {
      return Fault(line_, DistanceToNext() == 1 ? "inserted: " : "edited: ",
                   record.status().message());
    }
    if (summary_.records == 0 && record->previous() == anchors_.after) {
      summary_.head = {record->number() - 1, anchors_.after};
    }
    if (!Follows(*record)) return Misplaced(*record);
    RETURN_IF_ERROR(AcceptTorn(record->opening().torn()));
    ++summary_.records;
    summary_.head = {record->number(), record->hash()};
    previous_ = record->previous();
    std::swap(accepted_, line_);
    return absl::OkStatus();
  }

  absl::Status AcceptTorn(const AuditOpening::Torn& noted) {
    if (unfinished_) {
      if (DescribeTorn(unfinished_->text).sha256() != noted.sha256()) {
        return Fault(*unfinished_, noted.bytes() == 0
                                       ? "inserted: the line is unfinished, "
                                         "and the next segment does not note it"
                                       : "edited: the torn line is not the one "
                                         "that the next segment notes");
      }
      unfinished_.reset();
      ++summary_.torn;
    } else if (noted.bytes() > 0 && summary_.records > 0) {
      return Fault(
          line_,
          "removed: the torn line that this record notes is missing before it");
    }
    return absl::OkStatus();
  }

  // For a record that is whole in itself, but does not continue the chain.
  absl::Status Misplaced(const AuditRecord& record) {
    const uint64_t expected = summary_.head.number + 1;
    const std::string numbers =
        absl::StrCat("record ", record.number(), " stands where record ",
                     expected, " should");
    if (record.number() + 1 == expected && record.previous() == previous_ &&
        record.hash() != summary_.head.hash) {
      return Fault(accepted_,
                   "inserted: the next line has the same place in the chain, "
                   "so one of the two is forged");
    }
    if (record.number() < expected) return Fault(line_, "inserted: ", numbers);
    const std::optional<int64_t> distance = DistanceToNext();
    if (record.number() == expected) {
      if (distance)
        return Fault(line_, "inserted: the record is not of this chain");
      if (summary_.records == 0)
        return Fault(line_,
                     "edited: the first record claims to follow another");
      return Fault(accepted_,
                   "edited: its hash is not the one that the next record, at ",
                   line_.Place(), ", has for it; one of the two was rewritten");
    }
    if (distance)
      return Fault(line_, "reordered: ", numbers, ", which comes ", *distance,
                   " line(s) later");
    if (unfinished_ && !record.opening().has_torn()) {
      return Fault(*unfinished_,
                   "removed: the file is cut short here, and the next goes on "
                   "with record ",
                   record.number());
    }
    if (summary_.records > 0) return Fault(line_, "removed: ", numbers);
    return Fault(
        line_, "removed: the log starts with record ", record.number(),
        ". If the earlier segments were archived, give their folder with "
        "--archive, or the hash of their last record with --after");
  }

  // Reads on, for how many lines later the record comes that should be here.
  std::optional<int64_t> DistanceToNext() {
    AuditLine later;
    for (int64_t distance = 1; reader_.Next(later).value_or(false);
         ++distance) {
      if (later.text.find(summary_.head.hash) == std::string::npos) continue;
      const absl::StatusOr<AuditRecord> record = ParseAuditLine(later.text);
      if (record.ok() && Follows(*record)) return distance;
    }
    return std::nullopt;
  }

  AuditReader& reader_;
  const AuditAnchors& anchors_;
  AuditSummary summary_;
  AuditLine line_;
  AuditLine accepted_;    // That of the head.
  std::string previous_;  // The hash before the head.
  std::optional<AuditLine> unfinished_;
};

}  // namespace

absl::StatusOr<AuditSummary> VerifyAuditLog(AuditReader& reader,
                                            const AuditAnchors& anchors) {
  return ChainVerifier(reader, anchors).Run();
}

}  // namespace insitu
