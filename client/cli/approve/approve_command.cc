// `insitu approve`: the operator's side of the mode `approved`.
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/cli/command_set.h"
#include "client/cli/text.h"
#include "common/approvals/approval_hash.h"
#include "common/approvals/approval_store.h"
#include "common/approvals/expressions.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/config/state_folder.h"

namespace insitu::cli {
namespace {

using Record = ApprovalStore::Record;
using Shelf = ApprovalStore::Shelf;

constexpr size_t kShortestPrefix = 8;

struct ApproveFlags {
  std::string config;
  Strings hashes;
  bool all = false;
  bool yes = false;
  bool list = false;
  bool revoke = false;
  bool reject = false;
  bool json = false;
};

std::string NameOfUser(uid_t user) {
  std::array<char, 4096> buffer{};
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(user, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : absl::StrCat("uid ", user);
}

std::string CurrentOperator() {
  std::string name = NameOfUser(geteuid());
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  if (const char* caller = std::getenv("SUDO_USER")) {
    absl::StrAppend(&name, " (sudo by ", caller, ")");
  }
  return Printable(name);
}

// Only their owner can read the files, and that must be the worker.
absl::Status CheckStateOwner(const std::filesystem::path& state) {
  struct stat folder{};
  if (stat(state.c_str(), &folder) != 0 || folder.st_uid == geteuid()) {
    return absl::OkStatus();
  }
  return DataError(state.string(), " belongs to ", NameOfUser(folder.st_uid),
                   "; run this as that user, or the worker could not read the "
                   "approval");
}

std::string RevocationText(const Record& record) {
  if (record.revoked_at().empty()) return "  REVOKED, at an unknown time\n";
  return absl::StrCat("  REVOKED ", Printable(record.revoked_at()), " by ",
                      Printable(record.revoked_by()), "\n");
}

std::string RecordText(const Record& record, std::string_view revocation = "") {
  std::string text = absl::StrCat("Stage ", record.hash(), "\n", revocation);
  if (!record.approved_at().empty()) {
    absl::StrAppend(&text, "  Approved ", Printable(record.approved_at()),
                    " by ", Printable(record.approved_by()), "\n");
  }
  if (record.text().empty()) {
    return text + "  It was approved by its hash, unseen.\n\n";
  }
  const std::string body = absl::StrReplaceAll(
      PrintableLines(absl::StripSuffix(record.text(), "\n")), {{"\n", "\n  "}});
  absl::StrAppend(
      &text, "  First seen ", Printable(record.first_seen()),
      "\n  The coordinator claims: analyst ",
      Printable(QuotedText(record.claims().analyst())), ", source line ",
      Printable(QuotedText(record.claims().location())), "\n  ", body, "\n\n");
  return text;
}

class ApproveCommand {
 public:
  ApproveCommand(const ApproveFlags& flags, const std::filesystem::path& state)
      : flags_(flags),
        store_(state),
        shelf_(flags.list || flags.revoke ? Shelf::kApproved : Shelf::kPending),
        shelf_name_(shelf_ == Shelf::kApproved ? "approved" : "pending") {}

  absl::Status Show() {
    ASSIGN_OR_RETURN(const Strings hashes, store_.Hashes(shelf_));
    internal::StageRecords records = Readable(hashes);
    if (shelf_ == Shelf::kApproved) {
      RETURN_IF_ERROR(AddRevoked(records));
    }
    if (flags_.json) return PrintJson(records);
    std::string text = ListText(records);
    absl::StrAppend(&text, records.stages_size(), " stage(s) ", shelf_name_,
                    ".\n");
    if (shelf_ == Shelf::kApproved) return Print(text + RevokedText(records));
    if (hashes.size() >= ApprovalStore::kMaxPending) {
      text += "The list is full, and takes no more. Clear it with --reject.\n";
    }
    if (!records.stages().empty()) {
      text += "To approve, add the first digits of their hashes, or --all.\n";
    }
    return Print(text);
  }

  // Changes nothing unless every hash is understood.
  absl::Status Change() {
    ASSIGN_OR_RETURN(const Strings known, store_.Hashes(shelf_));
    ASSIGN_OR_RETURN(const std::set<std::string> chosen,
                     flags_.all ? ChooseAll(known) : ChooseNamed(known));
    internal::StageRecords changed;
    for (const std::string& hash : chosen) {
      ASSIGN_OR_RETURN(*changed.add_stages(), ChangeOne(hash));
      if (flags_.json) continue;
      const bool is_unseen =
          approves() && changed.stages().rbegin()->text().empty();
      RETURN_IF_ERROR(Print(
          absl::StrCat(Verb(), " ", hash, is_unseen ? ", unseen\n" : "\n")));
    }
    if (flags_.json) return PrintJson(changed);
    return Print(
        chosen.empty() ? absl::StrCat("0 stage(s) ", shelf_name_, ".\n") : "");
  }

 private:
  bool approves() const { return !flags_.revoke && !flags_.reject; }
  std::string_view Verb() const {
    if (approves()) return "Approved";
    return flags_.revoke ? "Revoked" : "Rejected";
  }

  static std::string ListText(const internal::StageRecords& records) {
    std::string text;
    for (const Record& record : records.stages()) text += RecordText(record);
    return text;
  }

  static std::string RevokedText(const internal::StageRecords& records) {
    if (records.revoked().empty()) return "";
    std::string text = "\n";
    for (const Record& record : records.revoked()) {
      text += RecordText(record, RevocationText(record));
    }
    return absl::StrCat(text, records.revoked_size(),
                        " approval(s) revoked.\n");
  }

  absl::Status AddRevoked(internal::StageRecords& records) const {
    ASSIGN_OR_RETURN(const auto revoked, store_.Revoked());
    for (const auto& [file, record] : revoked) {
      if (record.ok()) {
        *records.add_revoked() = *record;
      } else {
        std::cerr << "warning: ignoring revoked stage " << Printable(file)
                  << ": " << record.status().message() << "\n";
      }
    }
    std::ranges::stable_sort(*records.mutable_revoked(), {},
                             &Record::revoked_at);
    return absl::OkStatus();
  }

  // The oldest first. It warns of the others.
  internal::StageRecords Readable(const Strings& hashes) const {
    internal::StageRecords records;
    for (const std::string& hash : hashes) {
      absl::StatusOr<Record> record = store_.Read(shelf_, hash);
      if (record.ok()) {
        *records.add_stages() = *std::move(record);
      } else if (!absl::IsNotFound(record.status())) {
        std::cerr << "warning: ignoring stage " << hash << ": "
                  << record.status().message() << "\n";
      }
    }
    std::ranges::stable_sort(*records.mutable_stages(), {},
                             &Record::first_seen);
    return records;
  }

  // Those that it has shown, whatever arrives while the operator reads.
  absl::StatusOr<std::set<std::string>> ChooseAll(const Strings& known) const {
    const internal::StageRecords shown = Readable(known);
    std::set<std::string> chosen;
    for (const Record& record : shown.stages()) chosen.insert(record.hash());
    if (!approves()) chosen.insert(known.begin(), known.end());
    if (chosen.empty()) return chosen;
    if (!flags_.json) {
      RETURN_IF_ERROR(Print(ListText(shown)));
    }
    if (flags_.yes) return chosen;
    if (flags_.json) return PlanError("--all with --json needs --yes");
    RETURN_IF_ERROR(
        Print(absl::StrCat("Are these ", chosen.size(), " stage(s) to be ",
                           absl::AsciiStrToLower(Verb()), "? [y/N] ")));
    std::string answer;
    std::getline(std::cin, answer);
    answer = absl::AsciiStrToLower(absl::StripAsciiWhitespace(answer));
    if (answer == "y" || answer == "yes") return chosen;
    return DataError("the answer was not yes, so nothing has changed");
  }

  absl::StatusOr<std::set<std::string>> ChooseNamed(
      const Strings& known) const {
    std::set<std::string> chosen;
    for (const std::string& given : flags_.hashes) {
      ASSIGN_OR_RETURN(std::string hash,
                       Resolve(absl::AsciiStrToLower(given), known));
      chosen.insert(std::move(hash));
    }
    return chosen;
  }

  absl::StatusOr<std::string> Resolve(const std::string& prefix,
                                      const Strings& known) const {
    if (approves() && IsSha256Hex(prefix)) return prefix;
    if (prefix.size() < kShortestPrefix) {
      return PlanError("give at least ", kShortestPrefix,
                       " digits of a hash, not `", prefix, "`");
    }
    Strings matches = known;
    std::erase_if(matches, [&](const std::string& hash) {
      return !hash.starts_with(prefix);
    });
    if (matches.empty()) {
      return DataError(
          "no ", shelf_name_, " stage's hash starts with `", prefix, "`",
          approves() ? "; to approve one ahead of time, give all 64 digits"
                     : "");
    }
    if (matches.size() > 1) {
      return DataError("several ", shelf_name_, " stages' hashes start with `",
                       prefix, "`; read them again, and give more digits");
    }
    if (approves()) {
      RETURN_IF_ERROR(WithPrefix(store_.Read(shelf_, matches[0]).status(),
                                 "stage " + matches[0]));
    }
    return matches[0];
  }

  absl::StatusOr<Record> ChangeOne(const std::string& hash) const {
    if (approves()) return store_.Approve(hash, CurrentOperator(), absl::Now());
    if (flags_.revoke)
      return store_.Revoke(hash, CurrentOperator(), absl::Now());
    Record record = store_.Read(shelf_, hash).value_or(Record());
    record.set_hash(hash);
    RETURN_IF_ERROR(store_.Remove(shelf_, hash));
    return record;
  }

  const ApproveFlags& flags_;
  const ApprovalStore store_;
  const Shelf shelf_;
  const std::string_view shelf_name_;
};

absl::Status RunApprove(const ApproveFlags& flags) {
  const bool changes = flags.all || !flags.hashes.empty();
  if (!changes && (flags.revoke || flags.reject)) {
    return PlanError("say which stages: give their hashes, or --all");
  }
  ASSIGN_OR_RETURN(const ConfigNode root,
                   ConfigNode::Load(flags.config,
                                    EnvironmentOverrides(DaemonKind::kWorker)));
  if (!root["name"].present() || root["sites"].present()) {
    return root.Error("is not a worker's configuration");
  }
  ASSIGN_OR_RETURN(const std::filesystem::path state, ReadStateFolder(root));
  ApproveCommand command(flags, state);
  if (!changes) return command.Show();
  RETURN_IF_ERROR(CheckStateOwner(state));
  return command.Change();
}

}  // namespace

void AddApproveCommand(CLI::App& app, Actions& actions) {
  const auto flags = std::make_shared<ApproveFlags>();
  CLI::App& command = *app.add_subcommand(
      "approve", "Show the stages that wait for a site's approval, or decide");
  command.add_option("--config", flags->config, "The worker's YAML file")
      ->required(EnvironmentOverrides(DaemonKind::kWorker).empty());
  CLI::Option* hashes = command.add_option(
      "HASH", flags->hashes,
      "The first digits of a stage's hash; all 64 for one that is not pending");
  CLI::Option* all =
      command.add_flag("--all", flags->all, "Show all stages, ask, and decide")
          ->excludes(hashes);
  command.add_flag("--yes", flags->yes, "With --all, do not ask");
  CLI::Option* revoke = command.add_flag("--revoke", flags->revoke,
                                         "Withdraw the stages' approvals");
  CLI::Option* reject =
      command
          .add_flag("--reject", flags->reject,
                    "Take the stages off the pending list, unapproved")
          ->excludes(revoke);
  command
      .add_flag("--list", flags->list,
                "Show the approved stages, and the revoked")
      ->excludes(hashes, all, revoke, reject);
  command.add_flag("--json", flags->json, "Print the stages as JSON");
  actions[&command] = [flags] { return RunApprove(*flags); };
}

}  // namespace insitu::cli
