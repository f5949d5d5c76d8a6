#ifndef COMMON_NET_ADDRESS_H_
#define COMMON_NET_ADDRESS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace insitu {

struct Address {
  // Takes "example.org:7000", "127.0.0.1:7000" or "[::1]:7000". `localhost`
  // becomes 127.0.0.1, whatever a resolver would say.
  static absl::StatusOr<Address> Parse(std::string_view text);

  std::string Text() const;
  std::string BareHost() const;  // Without brackets.
  // Never for a host name, which could resolve to anything.
  bool IsLoopback() const;

  std::string host = "127.0.0.1";  // In brackets if IPv6.
  int port = 0;
};

// An HTTP proxy that takes CONNECT.
struct Proxy {
  // Takes "http://[USER:PASSWORD@]HOST:PORT", with %XX escapes in the
  // credentials. An error does not quote the text.
  static absl::StatusOr<Proxy> Parse(std::string_view url);

  Address address;
  std::string credentials;  // "user:password", or empty. Never to be printed.
};

}  // namespace insitu

#endif  // COMMON_NET_ADDRESS_H_
