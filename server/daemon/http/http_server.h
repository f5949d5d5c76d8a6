#ifndef SERVER_DAEMON_HTTP_HTTP_SERVER_H_
#define SERVER_DAEMON_HTTP_HTTP_SERVER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/pki/identity.h"
#include "server/daemon/http/http_config.h"

namespace insitu {

inline constexpr const char* kLivePath = "/healthz";
inline constexpr const char* kReadyPath = "/readyz";

struct HttpRequest {
  std::string path;
  std::map<std::string, std::string> query;
};

struct HttpAnswer {
  int status = 200;
  std::string body;
  std::string type = "text/plain; charset=utf-8";
};

// Answers GET and HEAD for as long as it lives, one request a connection, each
// within a deadline. Only the two probes' paths are open to every caller.
class HttpServer {
 public:
  // It runs on the server's threads, several at once.
  using Handler = std::function<HttpAnswer(const HttpRequest&)>;

  // TLS needs `identity`, and follows its renewals.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      const HttpConfig& config, std::shared_ptr<Identity> identity,
      Handler handler);

  virtual ~HttpServer() = default;

  // With the real port, if 0 was asked for.
  virtual std::string Url() const = 0;
};

// Asks the daemon on this machine that has this configuration. Blocks. Fails
// unless the answer is 200.
absl::Status AskOwnServer(const HttpConfig& config, const std::string& path);

}  // namespace insitu

#endif  // SERVER_DAEMON_HTTP_HTTP_SERVER_H_
