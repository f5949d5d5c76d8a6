#ifndef INSITU_CONNECT_H_
#define INSITU_CONNECT_H_

#include <filesystem>
#include <string>

namespace insitu::sdk {

// Each field has an initialiser, so that leaving one out draws no warning.
// NOLINTBEGIN(readability-redundant-member-init)
struct ConnectOptions {
  // The folder with the caller's key and certificate, for mutual TLS. Empty
  // takes the variable INSITU_IDENTITY; without that, it is plain text.
  std::filesystem::path identity = {};
  // For a Worker: the address is the coordinator's, which relays to this site.
  std::string site = {};
  // For a Session: use secure aggregation even if no site requires it.
  bool secure_aggregation = false;
  // Allows plain text to another machine.
  bool plaintext_beyond_loopback = false;
};
// NOLINTEND(readability-redundant-member-init)

}  // namespace insitu::sdk

#endif  // INSITU_CONNECT_H_
