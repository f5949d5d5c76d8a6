#include "server/daemon/dial_failure.h"

#include <array>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace insitu {
namespace {

// gRPC reports every failed connection as UNAVAILABLE, so only its text tells
// them apart. The first phrase that it holds decides.
constexpr auto kCausesByPhrase =
    std::to_array<std::pair<std::string_view, std::string_view>>({
        {"response code 407",
         "the proxy needs a user name and password, or rejects those given"},
        {"certificate has expired", "its certificate has expired"},
        {"certificate is not yet valid",
         "its certificate is not valid yet; check the clocks"},
        {"certificate verify failed",
         "its certificate is not from the CA that this daemon trusts"},
        {"wrong version number", "it does not speak TLS"},
        {"ping timeout", "it stopped answering"},
        {"connection refused", "nothing listens there"},
        {"resolving", "the name does not resolve"},
        {"no route to host", "there is no route to it"},
        {"network is unreachable", "there is no route to it"},
        {"timed out", "it does not answer; a firewall may be in the way"},
        {"timeout", "it does not answer; a firewall may be in the way"},
    });

std::optional<std::string_view> TextAfter(std::string_view text,
                                          std::string_view phrase) {
  const size_t start = text.find(phrase);
  if (start == std::string_view::npos) return std::nullopt;
  return text.substr(start + phrase.size());
}

std::string ConnectionFailure(std::string_view text) {
  // Our own check of the certificate has said it already.
  if (const auto words =
          TextAfter(text, "check failed with error: UNAUTHENTICATED: ")) {
    return std::string(*words);
  }
  for (const auto& [phrase, cause] : kCausesByPhrase) {
    if (absl::StrContainsIgnoreCase(text, phrase)) return std::string(cause);
  }
  if (const auto code = TextAfter(text, "proxy returned response code ")) {
    return absl::StrCat("the proxy answers with status ", code->substr(0, 3));
  }
  return std::string(text);
}

}  // namespace

std::string DialFailureText(const grpc::Status& status, const Target& target,
                            std::string_view daemon) {
  const std::string address = target.address.Text();
  const std::string& text = status.error_message();
  switch (status.error_code()) {
    case grpc::StatusCode::UNIMPLEMENTED:
      return absl::StrCat("what answers at ", address, " is not a ", daemon);
    case grpc::StatusCode::OK:
    case grpc::StatusCode::CANCELLED:
      return absl::StrCat("the ", daemon, " at ", address, " ended the link");
    case grpc::StatusCode::UNAVAILABLE:
      return absl::StrCat(
          "there is no connection to ", address,
          target.proxy ? " through " + target.proxy->address.Text() : "", ": ",
          ConnectionFailure(text), " RAW ", text);
    default:
      return absl::StrCat("the ", daemon, " at ", address, " refuses: ", text);
  }
}

}  // namespace insitu
