#include "server/daemon/http/http_access.h"

#include <string>

#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/sha256.h"
#include "openssl/crypto.h"

namespace insitu {
namespace {

bool NamesLoopback(std::string_view host) {
  const std::string name = absl::AsciiStrToLower(host);
  absl::StatusOr<Address> address = Address::Parse(name);
  if (!address.ok()) address = Address::Parse(absl::StrCat(name, ":80"));
  return address.ok() && address->IsLoopback();
}

// HTTP Basic, under any user's name.
bool HasPassword(std::string_view authorization, std::string_view password) {
  constexpr std::string_view kScheme = "Basic ";
  std::string credentials;
  if (!absl::StartsWithIgnoreCase(authorization, kScheme) ||
      !absl::Base64Unescape(authorization.substr(kScheme.size()),
                            &credentials)) {
    return false;
  }
  const size_t colon = credentials.find(':');
  if (colon == std::string::npos) return false;
  const std::string given = Sha256(credentials.substr(colon + 1));
  const std::string wanted = Sha256(password);
  return CRYPTO_memcmp(given.data(), wanted.data(), wanted.size()) == 0;
}

}  // namespace

std::optional<HttpAnswer> HttpRefusal(const HttpConfig& config,
                                      std::string_view host,
                                      std::string_view authorization) {
  if (config.password_file.empty()) {
    // Or any web site could read the page, by making its name resolve to here.
    if (NamesLoopback(host)) return std::nullopt;
    return HttpAnswer{403,
                      "Without `http.password_file`, this answers only to "
                      "localhost and loopback addresses.\n"};
  }
  // Each time, so that a new password needs no restart.
  const absl::StatusOr<std::string> password =
      ReadPassword(config.password_file);
  if (!password.ok()) {
    LOG_EVERY_N_SEC(ERROR, 60)
        << "refusing HTTP requests: " << password.status().message();
    return HttpAnswer{500, "The daemon cannot read its password file.\n"};
  }
  if (HasPassword(authorization, *password)) return std::nullopt;
  return HttpAnswer{401, "This needs the password, under any user name.\n"};
}

}  // namespace insitu
