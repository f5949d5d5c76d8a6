#include "common/config/network_config.h"

#include <string>

#include "absl/log/log.h"
#include "common/base/errors.h"
#include "common/pki/certificate.h"

namespace insitu {
namespace {

constexpr int64_t kMaxKeepaliveSeconds = 3600;

absl::Status Blame(const ConfigNode& node, const absl::Status& status) {
  if (status.ok()) return status;
  return node.Error(absl::StrCat("is wrong: ", status.message()));
}

absl::Status ReadPlaintextKeys(const ConfigNode& root, Security& security) {
  const ConfigNode beyond = root["plaintext_beyond_loopback"];
  RETURN_IF_ERROR(root["plaintext"].Read(security.plaintext));
  RETURN_IF_ERROR(beyond.Read(security.plaintext_beyond_loopback));
  if (security.plaintext_beyond_loopback && !security.plaintext) {
    return beyond.Error("needs `plaintext: true`");
  }
  if (security.plaintext || root["identity"].present()) return absl::OkStatus();
  int64_t version = kConfigVersion;
  RETURN_IF_ERROR(root["version"].Read(version, 1, kConfigVersion));
  if (version > 1 || root["plaintext"].present()) {
    return root["identity"].Error(
        "is required: the folder with this daemon's key and certificate, from "
        "`insitu pki`. To go without TLS, on loopback, say `plaintext: true`");
  }
  LOG(WARNING) << root["version"]
                      .Error(
                          "is 1, so connections are in plain text. Set "
                          "`identity` for TLS, or `plaintext: true`")
                      .message();
  security.plaintext = true;
  return absl::OkStatus();
}

absl::Status ReadAdvertise(const ConfigNode& node, NetworkConfig& config) {
  if (!node.present()) return absl::OkStatus();
  if (!config.listen) return node.Error("needs `listen`");
  std::string text;
  RETURN_IF_ERROR(node.Read(text));
  absl::StatusOr<Address> address = Address::Parse(text);
  if (!address.ok()) {
    address = Address::Parse(absl::StrCat(text, ":", config.listen->port));
  }
  if (!address.ok()) return node.Error("must be HOST or HOST:PORT");
  config.advertise = *std::move(address);
  return absl::OkStatus();
}

absl::Status ReadCoordinator(const ConfigNode& root, NetworkConfig& config) {
  const ConfigNode node = root["coordinator"];
  const ConfigNode proxy = root["proxy"];
  const ConfigNode keepalive = root["keepalive_seconds"];
  if (!node.present()) {
    if (!proxy.present() && !keepalive.present()) return absl::OkStatus();
    return (proxy.present() ? proxy : keepalive).Error("needs `coordinator`");
  }
  Target target = {.roles = {Role::kCoordinator}};
  RETURN_IF_ERROR(node.Read(target.address));
  if (target.address.port == 0) return node.Error("needs a port other than 0");
  RETURN_IF_ERROR(Blame(node, CheckPlaintext(target.address, config.security)));
  if (proxy.present()) {
    std::string url;
    RETURN_IF_ERROR(proxy.Read(url));
    absl::StatusOr<Proxy> parsed = Proxy::Parse(url);
    RETURN_IF_ERROR(Blame(proxy, parsed.status()));
    RETURN_IF_ERROR(
        Blame(proxy, CheckPlaintext(parsed->address, config.security)));
    target.proxy = *std::move(parsed);
  }
  int64_t seconds = absl::ToInt64Seconds(target.keepalive);
  RETURN_IF_ERROR(keepalive.Read(seconds, 1, kMaxKeepaliveSeconds));
  target.keepalive = absl::Seconds(seconds);
  config.coordinator = std::move(target);
  return absl::OkStatus();
}

// Whether peers will take the certificate for what the file has it do.
absl::Status CheckCertificateFits(const ConfigNode& root, Role role,
                                  const NetworkConfig& config) {
  const ConfigNode node = root["identity"];
  const std::string chain = config.security.identity->Files()->certificates;
  ASSIGN_OR_RETURN(const pki::CertificateInfo own,
                   pki::CertificateInfo::Of(chain));
  const std::string start =
      "holds the certificate of " + pki::PrincipalText(own.principal);
  if (own.principal.role != role) {
    return node.Error(absl::StrCat(start, ", but this daemon needs the role ",
                                   RoleName(role)));
  }
  std::string name = own.principal.name;
  RETURN_IF_ERROR(root["name"].Read(name));
  // Pool workers may share a certificate.
  if (name != own.principal.name && role != Role::kPool) {
    return node.Error(absl::StrCat(start, ", but `name` is `", name, "`"));
  }
  if (config.security.plaintext) return absl::OkStatus();
  if (config.listen && !own.may_serve) {
    return node.Error(start + ", which is not for TLS servers (serverAuth)");
  }
  if ((config.coordinator || role == Role::kCoordinator) && !own.may_dial) {
    return node.Error(start + ", which is not for TLS clients (clientAuth)");
  }
  if (!config.advertise) return absl::OkStatus();
  return Blame(root["advertise"],
               pki::CheckCoversHost(chain, config.advertise->BareHost()));
}

}  // namespace

absl::StatusOr<NetworkConfig> NetworkConfig::Read(const ConfigNode& root,
                                                  Role role) {
  NetworkConfig config;
  RETURN_IF_ERROR(ReadPlaintextKeys(root, config.security));
  RETURN_IF_ERROR(ReadCoordinator(root, config));
  if (role == Role::kPool && !config.coordinator) {
    return root["coordinator"].Error("is required: a pool worker dials it");
  }
  const ConfigNode listen = root["listen"];
  if (listen.present()) {
    Address& address = config.listen.emplace();
    RETURN_IF_ERROR(listen.Read(address));
    RETURN_IF_ERROR(Blame(listen, CheckPlaintext(address, config.security)));
  } else if (!config.coordinator) {
    return listen.Error(role == Role::kCoordinator
                            ? "is required"
                            : "is required, or `coordinator` to dial out");
  }
  RETURN_IF_ERROR(ReadAdvertise(root["advertise"], config));

  const ConfigNode node = root["identity"];
  if (!node.present()) return config;
  std::filesystem::path folder;
  RETURN_IF_ERROR(node.Read(folder));
  absl::StatusOr<std::shared_ptr<Identity>> identity = Identity::Load(folder);
  RETURN_IF_ERROR(Blame(node, identity.status()));
  config.security.identity = *std::move(identity);
  RETURN_IF_ERROR(CheckCertificateFits(root, role, config));
  return config;
}

}  // namespace insitu
