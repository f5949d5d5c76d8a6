#include "client/cli/doctor/route.h"

#include <netdb.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/pki/certificate.h"
#include "openssl/err.h"
#include "openssl/http.h"

namespace insitu::cli::doctor {
namespace {

using AddressList = pki::Owned<addrinfo, freeaddrinfo>;

AddressList Resolve(const Address& address, bool is_proxy, Report& report) {
  const std::string host = address.BareHost();
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(
      host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found);
  if (error != 0) {
    report.Fail(
        "name",
        {is_proxy ? "proxy_unreachable" : "name_unknown",
         absl::StrCat(is_proxy ? "the proxy's name `" : "the name `", host,
                      "` does not resolve: ", gai_strerror(error)),
         is_proxy ? "Check its spelling, and this machine's DNS."
                  : "Check its spelling, and this machine's DNS. If only a "
                    "proxy knows outside names, set `proxy`."});
  } else if (!pki::IsIpAddress(host)) {
    report.Pass("name", absl::StrCat("`", host, "` resolves"));
  }
  return AddressList(found);
}

Problem PortProblem(const Address& address, bool is_proxy, int error) {
  const std::string where =
      absl::StrCat(is_proxy ? "the proxy at " : "", address.Text());
  Problem problem;
  if (error == ECONNREFUSED) {
    problem = {"port_refused", where + " refuses connections",
               "Nothing listens on that port. Check the port, that the daemon "
               "runs, and that its `listen` is not a loopback address of "
               "another machine."};
  } else if (error == EINPROGRESS || error == ETIMEDOUT) {
    problem = {"port_silent", where + " does not answer",
               "A firewall may drop the packets, or the machine is off. Have "
               "the port opened, or set `proxy` if this network needs one."};
  } else {
    problem = {
        "no_route",
        absl::StrCat(where, " cannot be reached: ",
                     std::generic_category().message(error)),
        "Check this machine's network, and set `proxy` if it needs one."};
  }
  if (!is_proxy) return problem;
  return {"proxy_unreachable", problem.detail,
          "Check the proxy's host and port with the network's operators."};
}

FileDescriptor Connect(const Address& address, bool is_proxy,
                       absl::Duration patience, Report& report) {
  const AddressList found = Resolve(address, is_proxy, report);
  if (found == nullptr) return FileDescriptor();
  const timeval limit = absl::ToTimeval(patience);
  int error = 0;
  for (const addrinfo* each = found.get(); each != nullptr;
       each = each->ai_next) {
    FileDescriptor peer(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    // The limit on sending also bounds connect().
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
      setsockopt(peer.get(), SOL_SOCKET, option, &limit, sizeof(limit));
    }
    if (connect(peer.get(), each->ai_addr, each->ai_addrlen) == 0) {
      report.Pass("port", absl::StrCat(is_proxy ? "the proxy at " : "",
                                       address.Text(), " takes connections"));
      return peer;
    }
    // An address of a family that this machine lacks says the least.
    if (error == 0 || errno == ECONNREFUSED || errno == EINPROGRESS) {
      error = errno;
    }
  }
  report.Fail("port", PortProblem(address, is_proxy, error));
  return FileDescriptor();
}

// `answer` is the status line after its version, or empty.
Problem ProxyProblem(const Target& target, bool has_credentials,
                     std::string_view answer) {
  const std::string where = target.address.Text();
  const std::string quoted = absl::StrCat(" (", answer, ")");
  if (answer.empty()) {
    return {"proxy_unreachable", "the proxy gives no HTTP answer to CONNECT",
            "Check that the port is an HTTP proxy's, and that the proxy can "
            "reach " +
                where + "."};
  }
  if (answer.starts_with("407") || answer.starts_with("401")) {
    return {"proxy_credentials",
            (has_credentials ? "the proxy refuses the user name or password"
                             : "the proxy wants a user name and password") +
                quoted,
            "Write them as http://USER:PASSWORD@HOST:PORT. The proxy must "
            "take Basic authentication."};
  }
  if (answer.starts_with("502") || answer.starts_with("503") ||
      answer.starts_with("504")) {
    return {"proxy_cannot_reach",
            absl::StrCat("the proxy cannot reach ", where, quoted),
            "Check the name and the port, and that the daemon runs."};
  }
  return {"proxy_refuses",
          absl::StrCat("the proxy refuses CONNECT to ", where, quoted),
          "Have its operators allow that host and port. Many proxies allow "
          "only port 443."};
}

bool Tunnel(const FileDescriptor& peer, const Target& target,
            const Proxy& proxy, absl::Duration patience, Report& report) {
  const pki::Owned<BIO, BIO_free> stream(
      BIO_new_socket(peer.get(), BIO_NOCLOSE));
  const std::pair<std::string, std::string> user =
      absl::StrSplit(proxy.credentials, absl::MaxSplits(':', 1));
  const bool has_credentials = !proxy.credentials.empty();
  const int seconds = static_cast<int>(absl::ToInt64Seconds(patience)) + 1;
  ERR_clear_error();
  if (OSSL_HTTP_proxy_connect(stream.get(), target.address.host.c_str(),
                              absl::StrCat(target.address.port).c_str(),
                              has_credentials ? user.first.c_str() : nullptr,
                              user.second.c_str(), seconds, nullptr, "") == 1) {
    report.Pass("proxy", "it opens a tunnel to " + target.address.Text());
    return true;
  }
  // OpenSSL gives the proxy's answer only as the text of its error.
  const char* data = "";
  ERR_peek_last_error_data(&data, nullptr);
  std::string_view answer = data;
  if (!absl::ConsumePrefix(&answer, "reason=")) answer = {};
  report.Fail("proxy", ProxyProblem(target, has_credentials,
                                    absl::StripAsciiWhitespace(answer)));
  ERR_clear_error();
  return false;
}

}  // namespace

FileDescriptor Reach(const Target& target, absl::Duration patience,
                     Report& report) {
  if (!target.proxy) {
    return Connect(target.address, /*is_proxy=*/false, patience, report);
  }
  FileDescriptor peer =
      Connect(target.proxy->address, /*is_proxy=*/true, patience, report);
  if (peer.is_open() && Tunnel(peer, target, *target.proxy, patience, report)) {
    return peer;
  }
  return FileDescriptor();
}

}  // namespace insitu::cli::doctor
