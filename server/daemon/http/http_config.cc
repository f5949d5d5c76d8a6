#include "server/daemon/http/http_config.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <string_view>

#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "common/base/byte_order_mark.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"

namespace insitu {
namespace {

constexpr int kCoordinatorHttpPort = 7080;
constexpr int kWorkerHttpPort = 7081;
// Nothing slows a guesser down.
constexpr size_t kShortestPassword = 12;
constexpr size_t kLongestPassword = 1024;

// Links are left in the last part, since Kubernetes swaps its target.
std::string PathOfFile(const ConfigNode& root) {
  std::error_code no_file;
  const std::filesystem::path path =
      std::filesystem::absolute(root.file(), no_file);
  return std::filesystem::canonical(path.parent_path(), no_file) /
         path.filename();
}

// Whether the daemon's own `listen` needs the same socket address.
bool CollidesWithListen(const Address& http, const ConfigNode& root) {
  Address listen;
  if (!root["listen"].Read(listen).ok()) return false;
  const auto is_any = [](const Address& address) {
    return address.host == "0.0.0.0" || address.host == "[::]";
  };
  return http.port != 0 && http.port == listen.port &&
         (http.host == listen.host || is_any(http) || is_any(listen));
}

absl::Status ReadHttpBlock(const ConfigNode& root, HttpConfig& config) {
  const ConfigNode block = root["http"];
  RETURN_IF_ERROR(block.CheckKeys({"listen", "password_file", "tls"}));
  RETURN_IF_ERROR(block["listen"].Read(config.listen));
  const ConfigNode file = block["password_file"];
  RETURN_IF_ERROR(file.Read(config.password_file));
  if (file.present()) {
    const absl::Status usable = ReadPassword(config.password_file).status();
    if (!usable.ok()) {
      return file.Error(absl::StrCat("is wrong: ", usable.message()));
    }
  } else if (!config.listen.IsLoopback()) {
    return block["listen"].Error(
        "is not a loopback address, so it needs `http.password_file`");
  }
  config.tls = !config.listen.IsLoopback();
  RETURN_IF_ERROR(block["tls"].Read(config.tls));
  if (config.tls && !root["identity"].present()) {
    return block["tls"].Error(
        "needs `identity`. To send the password unencrypted, set it to false");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<HttpConfig>> HttpConfig::Read(
    const ConfigNode& root, DaemonKind kind) {
  const bool is_coordinator = kind == DaemonKind::kCoordinator;
  const ConfigNode block = root["http"];
  HttpConfig config = {
      .listen = {.port =
                     is_coordinator ? kCoordinatorHttpPort : kWorkerHttpPort},
      .is_optional = !block.present(),
      .daemon = Sha256Hex(absl::StrCat(kind, ":", PathOfFile(root)))};
  // A site that dials out listens on nothing unless it is told to.
  bool is_on = is_coordinator || block.IsMap();
  if (block.IsMap()) {
    RETURN_IF_ERROR(ReadHttpBlock(root, config));
  } else if (!block.Read(is_on).ok()) {
    return block.Error(absl::StrCat(
        "must be true, false, or a block as in {listen: ", config.listen.Text(),
        "}"));
  }
  if (!is_on) return std::nullopt;
  if (!CollidesWithListen(config.listen, root)) return config;
  const std::string problem =
      absl::StrCat("needs port ", config.listen.port,
                   ", which `listen` has; choose another in `http.listen`");
  if (!config.is_optional) return block.Error(problem);
  LOG(WARNING) << "the status page is off: it " << problem;
  return std::nullopt;
}

absl::StatusOr<std::string> ReadPassword(const std::filesystem::path& file) {
  std::array<char, kLongestPassword + 1> bytes = {};
  std::ifstream input(file, std::ios::binary);
  input.read(bytes.data(), bytes.size());
  if (!input.is_open() || input.bad()) {
    return PlanError("cannot read ", file.string());
  }
  std::string_view password(bytes.data(), input.gcount());
  const bool is_too_long = password.size() > kLongestPassword;
  if (const char* encoding = ConsumeByteOrderMark(password);
      encoding != nullptr && std::string_view(encoding) != "UTF-8") {
    return PlanError(file.string(), " is in ", encoding, "; save it as UTF-8");
  }
  password = absl::StripAsciiWhitespace(password);
  if (is_too_long || password.size() < kShortestPassword ||
      std::ranges::any_of(password, absl::ascii_iscntrl)) {
    return PlanError(file.string(), " must hold one line of ",
                     kShortestPassword, " to ", kLongestPassword, " bytes");
  }
  return std::string(password);
}

}  // namespace insitu
