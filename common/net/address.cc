#include "common/net/address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/base/errors.h"
#include "common/pki/certificate.h"

namespace insitu {
namespace {

constexpr int kMaxPort = 65535;

absl::StatusOr<std::string> PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t at = text.find('%'); at != std::string_view::npos;
       at = text.find('%')) {
    std::string byte;
    if (!absl::HexStringToBytes(text.substr(at + 1, 2), &byte) ||
        byte.size() != 1) {
      return PlanError("write a % in the proxy's credentials as %25");
    }
    absl::StrAppend(&decoded, text.substr(0, at), byte);
    text.remove_prefix(at + 3);
  }
  return decoded.append(text);
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  Address address = {.host = std::string(text.substr(0, colon))};
  const std::string bare = address.BareHost();
  const bool is_v6 = absl::StrContains(bare, ':');
  if (colon == std::string_view::npos ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) ||
      address.port < 0 || address.port > kMaxPort ||
      address.host != (is_v6 ? "[" + bare + "]" : bare) ||
      !(pki::IsIpAddress(bare) || pki::IsHostName(bare))) {
    return PlanError("`", text, "` is not HOST:PORT, as in 127.0.0.1:7000");
  }
  if (absl::EqualsIgnoreCase(bare, "localhost")) address.host = "127.0.0.1";
  return address;
}

std::string Address::Text() const { return absl::StrCat(host, ":", port); }

std::string Address::BareHost() const {
  return std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
}

bool Address::IsLoopback() const {
  const std::string bare = BareHost();
  in6_addr v6;
  if (inet_pton(AF_INET6, bare.c_str(), &v6) == 1) {
    return IN6_IS_ADDR_LOOPBACK(&v6);
  }
  in_addr v4;
  return inet_pton(AF_INET, bare.c_str(), &v4) == 1 &&
         ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// OpenSSL's URL parser would cut a password at its first `@`, `/` or `#`.
absl::StatusOr<Proxy> Proxy::Parse(std::string_view url) {
  absl::Status malformed =
      PlanError("a proxy is written http://[USER:PASSWORD@]HOST:PORT");
  if (!absl::ConsumePrefix(&url, "http://")) return malformed;
  absl::ConsumeSuffix(&url, "/");
  Proxy proxy;
  if (const size_t at = url.rfind('@'); at != std::string_view::npos) {
    if (!absl::StrContains(url.substr(0, at), ':')) return malformed;
    ASSIGN_OR_RETURN(proxy.credentials, PercentDecoded(url.substr(0, at)));
    url.remove_prefix(at + 1);
  }
  absl::StatusOr<Address> address = Address::Parse(url);
  if (!address.ok() || address->port == 0 ||
      std::ranges::any_of(proxy.credentials, absl::ascii_iscntrl)) {
    return malformed;
  }
  proxy.address = *std::move(address);
  return proxy;
}

}  // namespace insitu
