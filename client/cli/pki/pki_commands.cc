// `insitu pki`: a consortium's CA, and its members' keys and certificates.
#include <memory>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_join.h"
#include "client/cli/command_set.h"
#include "client/cli/text.h"
#include "common/base/errors.h"
#include "common/pki/authority.h"
#include "common/pki/identity_folder.h"

namespace insitu::cli {
namespace {

namespace fs = std::filesystem;

constexpr double kDefaultAuthorityDays = 3650;
constexpr double kDefaultCertificateDays = 365;
constexpr double kMaxDays = 36500;

struct PkiFlags {
  std::string authority;
  std::string folder;
  std::string file;
  std::string name;
  std::string role;
  std::vector<std::string> hosts;
  double days = 0;
  bool allow_shared_name = false;
};

absl::StatusOr<absl::Duration> Lifetime(double days) {
  if (days > 0 && days <= kMaxDays) return absl::Hours(24) * days;
  return PlanError("--days must be above 0, and ", kMaxDays, " at most");
}

std::string Described(const pki::CertificateInfo& info) {
  return absl::StrCat(Printable(pki::PrincipalText(info.principal)),
                      " (serial ", Printable(info.serial), ", until ",
                      pki::TimeText(info.expires), ")");
}

absl::Status InitCommand(const PkiFlags& flags) {
  ASSIGN_OR_RETURN(const absl::Duration lifetime, Lifetime(flags.days));
  ASSIGN_OR_RETURN(const absl::Time expires,
                   pki::InitAuthority(flags.authority, flags.name, lifetime));
  return Print(absl::StrCat(
      "Made the CA `", Printable(flags.name), "` in ",
      Printable(flags.authority), ", valid until ", pki::TimeText(expires),
      ".\nKeep the folder private: whoever has it can admit anyone.\n"));
}

absl::Status RequestCommand(const PkiFlags& flags) {
  ASSIGN_OR_RETURN(const Role role, pki::ParseRole(flags.role));
  const fs::path folder = flags.folder;
  ASSIGN_OR_RETURN(
      const pki::WrittenRequest written,
      pki::WriteRequest(folder, {{flags.name, role}, flags.hosts}));
  const auto line = [](std::string_view start,
                       const std::vector<std::string>& hosts) {
    if (hosts.empty()) return std::string();
    return absl::StrCat(start, Printable(absl::StrJoin(hosts, ", ")), "\n");
  };
  return Print(absl::StrCat(
      written.has_new_key ? "Made the key " : "Kept the key ",
      Printable((folder / pki::kKeyFile).string()), ", which stays here.\n",
      line("Kept the hosts: ", written.kept_hosts),
      line("Dropped the hosts: ", written.dropped_hosts), "Send ",
      Printable((folder / pki::kRequestFile).string()),
      " to whoever keeps the CA.\n"));
}

absl::Status SignCommand(const PkiFlags& flags) {
  pki::SignOptions options = {
      .authority = flags.authority, .request = flags.file, .out = flags.folder};
  ASSIGN_OR_RETURN(options.role, pki::ParseRole(flags.role));
  ASSIGN_OR_RETURN(options.lifetime, Lifetime(flags.days));
  if (!flags.name.empty()) options.name = flags.name;
  if (options.out.empty()) options.out = options.request.parent_path();
  if (options.out.empty()) options.out = ".";
  options.allow_shared_name = flags.allow_shared_name;
  ASSIGN_OR_RETURN(const pki::SignedRequest outcome, pki::SignRequest(options));
  const pki::CertificateInfo& info = outcome.certificate;
  std::string namesakes;
  for (const pki::CertificateInfo& other : outcome.namesakes) {
    absl::StrAppend(&namesakes,
                    "Another key has this name too: ", Described(other), ".\n");
  }
  if (!namesakes.empty()) {
    namesakes +=
        "Whoever has the name has its access and its models. Revoke the "
        "certificate that should not.\n";
  }
  return Print(absl::StrCat(
      "Signed ", Described(info), ".\nHosts: ",
      info.hosts.empty() ? "none" : absl::StrJoin(info.hosts, ", "),
      "\nWrote cert.pem, ca.pem and crl.pem to `",
      Printable(options.out.string()), "`. They belong beside key.pem.\n",
      namesakes));
}

absl::Status RevokeCommand(const PkiFlags& flags) {
  const fs::path authority = flags.authority;
  ASSIGN_OR_RETURN(const pki::Revocation outcome,
                   flags.file.empty()
                       ? pki::RevokeName(authority, flags.name)
                       : pki::RevokeCertificate(authority, flags.file));
  std::string text;
  for (const pki::CertificateInfo& info : outcome.revoked) {
    absl::StrAppend(&text, "Revoked ", Described(info), ".\n");
  }
  for (const pki::CertificateInfo& info : outcome.remaining) {
    absl::StrAppend(&text, "Still valid: ", Described(info), ".\n");
  }
  return Print(absl::StrCat(
      text, "Copy ", Printable((authority / pki::kRevocationsFile).string()),
      " into every identity folder; only there does it take effect.\n"));
}

// An unset shell variable must not stand for a default.
CLI::Option* AddWord(CLI::App& command, const std::string& name,
                     const std::string& form, std::string& out,
                     const std::string& purpose) {
  return command.add_option(name, out, purpose)
      ->type_name(form)
      ->check([](const std::string& word) -> std::string {
        return word.empty() ? "it is empty" : "";
      });
}

void AddRole(CLI::App& command, PkiFlags& flags, const std::string& purpose) {
  command.add_option("--role", flags.role, purpose)
      ->type_name("ROLE")
      ->check(CLI::IsMember(
          std::vector<std::string>(kRoleNames.begin(), kRoleNames.end())))
      ->required();
}

void AddDays(CLI::App& command, PkiFlags& flags, double preset) {
  flags.days = preset;
  command.add_option("--days", flags.days, "How long it is valid")
      ->type_name("DAYS")
      ->capture_default_str();
}

void AddInitFlags(CLI::App& command, PkiFlags& flags) {
  AddWord(command, "CA_DIR", "", flags.authority, "A folder for the CA")
      ->required();
  flags.name = "insitu CA";
  AddWord(command, "--name", "NAME", flags.name, "The consortium's name")
      ->capture_default_str();
  AddDays(command, flags, kDefaultAuthorityDays);
}

void AddRequestFlags(CLI::App& command, PkiFlags& flags) {
  AddWord(command, "DIR", "", flags.folder,
          "The identity folder. A key that it has is kept")
      ->required();
  AddWord(command, "--name", "NAME", flags.name,
          "A site's `name`, or a person's")
      ->required();
  AddRole(command, flags, "What the certificate is for");
  command
      .add_option("--host", flags.hosts,
                  "A host name or IP address at which this daemon is dialled")
      ->type_name("HOST")
      ->allow_extra_args(false);
}

void AddSignFlags(CLI::App& command, PkiFlags& flags) {
  AddWord(command, "REQUEST", "", flags.file, "A request.pem")->required();
  AddWord(command, "--ca", "CA_DIR", flags.authority, "The CA's folder")
      ->required();
  AddRole(command, flags, "The role that the request must ask for");
  AddWord(command, "--name", "NAME", flags.name,
          "The name that the request must ask for");
  AddDays(command, flags, kDefaultCertificateDays);
  AddWord(command, "--out", "DIR", flags.folder,
          "Where to write, if not beside the request");
  command.add_flag("--allow-shared-name", flags.allow_shared_name,
                   "Sign although the name is in use under another role");
}

void AddRevokeFlags(CLI::App& command, PkiFlags& flags) {
  CLI::Option* file =
      AddWord(command, "CERT", "", flags.file, "The cert.pem to revoke");
  AddWord(command, "--ca", "CA_DIR", flags.authority, "The CA's folder")
      ->required();
  AddWord(command, "--name", "NAME", flags.name,
          "Revoke every certificate of this name")
      ->excludes(file);
  command.callback([&flags] {
    if (flags.file.empty() && flags.name.empty()) {
      throw CLI::RequiredError("CERT or --name");
    }
  });
}

}  // namespace

void AddPkiCommands(CLI::App& app, Actions& actions) {
  CLI::App& pki = *app.add_subcommand(
      "pki", "Make a consortium's CA, and its members' certificates");
  pki.require_subcommand(1)->footer("");
  const auto add = [&](const std::string& name, const std::string& purpose,
                       void (*declare)(CLI::App&, PkiFlags&),
                       absl::Status (*action)(const PkiFlags&)) {
    CLI::App& command = *pki.add_subcommand(name, purpose);
    const auto flags = std::make_shared<PkiFlags>();
    declare(command, *flags);
    actions[&command] = [flags, action] { return action(*flags); };
  };
  add("init", "Make a CA", AddInitFlags, InitCommand);
  add("request", "Make a key where it will be used, and ask for a certificate",
      AddRequestFlags, RequestCommand);
  add("sign", "Answer a request with a certificate", AddSignFlags, SignCommand);
  add("revoke", "Add certificates to the CA's revocation list", AddRevokeFlags,
      RevokeCommand);
}

}  // namespace insitu::cli
