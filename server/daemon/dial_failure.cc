#include "server/daemon/dial_failure.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace insitu {
namespace {

// gRPC reports every failed connection as UNAVAILABLE, so only its text tells
// them apart. The first phrase that it holds decides.
struct DialCause {
  std::string_view phrase;
  std::string_view words;
  bool is_of_first_hop = false;  // With a proxy, it is about that.
};

constexpr std::string_view kSilent =
    "it does not answer; a firewall may be in the way";
constexpr std::string_view kHangsUp =
    "it hangs up at once. It may not accept this daemon's certificate (of "
    "another CA, or expired), or only one of the two uses TLS";

constexpr auto kDialCauses = std::to_array<DialCause>({
    {"response code 407",
     "the proxy needs a user name and password, or rejects those given"},
    {"response code 401", "the proxy rejects the user name and password"},
    {"certificate has expired", "its certificate has expired"},
    {"certificate is not yet valid",
     "its certificate is not valid yet; check the clocks"},
    {"certificate verify failed",
     "its certificate is not from the CA that this daemon trusts"},
    {"wrong version number", "it does not speak TLS"},
    {"cancelling all calls", "it is stopping"},
    {"ping timeout", "it stopped answering"},
    {"keepalive timeout", "it stopped answering"},
    {"connection refused", "nothing listens there", true},
    {"resolving", "the name does not resolve", true},
    {"no route to host", "there is no route to it", true},
    {"network is unreachable", "there is no route to it", true},
    {"timed out", kSilent},
    {"timeout", kSilent},
    {"endpoint closing", kSilent},
});

constexpr auto kPhrasesOfAClose = std::to_array<std::string_view>(
    {"socket closed", "connection reset", "broken pipe", "end of tcp stream"});

std::optional<std::string_view> TextAfter(std::string_view text,
                                          std::string_view phrase) {
  const size_t start = text.find(phrase);
  if (start == std::string_view::npos) return std::nullopt;
  return text.substr(start + phrase.size());
}

std::string ConnectionFailure(std::string_view text, const Target& target) {
  const std::string proxy =
      target.proxy ? "the proxy at " + target.proxy->address.Text() : "";
  auto failure = [&](std::string_view words, bool is_of_first_hop = false) {
    std::string way = target.address.Text();
    if (target.proxy) {
      way = is_of_first_hop ? proxy : absl::StrCat(way, " through ", proxy);
    }
    return absl::StrCat("there is no connection to ", way, ": ", words);
  };
  auto says = [&](std::string_view phrase) {
    return absl::StrContainsIgnoreCase(text, phrase);
  };
  // Our own check of the certificate has said it already.
  if (const auto words =
          TextAfter(text, "check failed with error: UNAUTHENTICATED: ")) {
    return failure(*words);
  }
  for (const DialCause& cause : kDialCauses) {
    if (says(cause.phrase)) return failure(cause.words, cause.is_of_first_hop);
  }
  if (const auto code = TextAfter(text, "proxy returned response code ")) {
    return failure(
        absl::StrCat("the proxy answers with status ", code->substr(0, 3)));
  }
  if (std::ranges::none_of(kPhrasesOfAClose, says)) return failure(text);
  return failure(says("failed to connect") ? kHangsUp : "it was cut");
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
      return ConnectionFailure(text, target);
    default:
      return absl::StrCat("the ", daemon, " at ", address, " refuses: ", text);
  }
}

}  // namespace insitu
