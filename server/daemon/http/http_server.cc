#include "server/daemon/http/http_server.h"

#include <sys/socket.h>

#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "httplib.h"
#include "server/daemon/http/connection.h"
#include "server/daemon/http/http_access.h"

namespace insitu {
namespace {

constexpr int kExchangeSeconds = 10;
constexpr int kProbeSeconds = 3;
constexpr size_t kMaxHttpThreads = 32;
constexpr size_t kMaxWaitingConnections = 64;

// The page may load only its own files, and turn no text into markup.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'";

class ConnectionStream final : public httplib::Stream {
 public:
  explicit ConnectionStream(HttpConnection& connection)
      : connection_(connection) {}

  // Reads and writes do the waiting.
  bool is_readable() const override { return true; }
  bool wait_readable() const override { return true; }
  bool wait_writable() const override { return true; }
  ssize_t read(char* bytes, size_t size) override {
    return connection_.Read(bytes, size);
  }
  ssize_t write(const char* bytes, size_t size) override {
    return connection_.Write(bytes, size);
  }
  void get_remote_ip_and_port(std::string&, int&) const override {}
  void get_local_ip_and_port(std::string&, int&) const override {}
  socket_t socket() const override { return connection_.socket(); }
  time_t duration() const override { return 0; }

 private:
  HttpConnection& connection_;
};

class ReadOnlyServer final : public HttpServer, private httplib::Server {
 public:
  ReadOnlyServer(HttpConfig config, std::shared_ptr<Identity> identity,
                 HttpServer::Handler handler)
      : config_(std::move(config)),
        identity_(std::move(identity)),
        handler_(std::move(handler)) {
    new_task_queue = [] {
      return new httplib::ThreadPool(1, kMaxHttpThreads,
                                     kMaxWaitingConnections);
    };
    // By default, two daemons could share a port and each get some requests.
    set_socket_options([](socket_t socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    });
    set_tcp_nodelay(true);
    set_default_headers({{"Content-Security-Policy", kContentPolicy},
                         {"X-Content-Type-Options", "nosniff"},
                         {"Referrer-Policy", "no-referrer"},
                         {"Cache-Control", "no-store"}});
    // Before routing, so that no body is read.
    set_pre_routing_handler(
        [this](const httplib::Request& request, httplib::Response& response) {
          Respond(request, response);
          return HandlerResponse::Handled;
        });
  }

  ~ReadOnlyServer() override {
    thread_.request_stop();
    stop();
  }

  absl::Status Listen() {
    if (config_.tls) {
      RETURN_IF_ERROR(CurrentTls().status());
    }
    Address& address = config_.listen;
    errno = 0;
    int port = address.port;
    if (port == 0) {
      port = bind_to_any_port(address.BareHost());
    } else if (!bind_to_port(address.BareHost(), port)) {
      port = -1;
    }
    if (port < 0) {
      return absl::UnavailableError(
          absl::StrCat("cannot serve HTTP on ", address.Text(), ": ",
                       errno == 0 ? "the name does not resolve"
                                  : std::generic_category().message(errno),
                       ". `http.listen` names another address"));
    }
    address.port = port;
    thread_ = std::jthread([this](std::stop_token stop) {
      stop_ = std::move(stop);
      listen_after_bind();
    });
    wait_until_ready();
    return absl::OkStatus();
  }

  std::string Url() const override {
    return absl::StrCat(config_.tls ? "https://" : "http://",
                        config_.listen.Text(), "/");
  }

 private:
  absl::StatusOr<std::shared_ptr<SSL_CTX>> CurrentTls() {
    std::shared_ptr<const IdentityFiles> files = identity_->Files();
    absl::MutexLock lock(mutex_);
    if (files != files_) {
      ASSIGN_OR_RETURN(tls_, ServerContextOf(*files));
      files_ = std::move(files);
    }
    return tls_;
  }

  bool process_and_close_socket(socket_t socket) override {
    const auto tls = config_.tls ? CurrentTls() : std::shared_ptr<SSL_CTX>();
    HttpConnection connection(socket, tls.value_or(nullptr).get(),
                              absl::Now() + absl::Seconds(kExchangeSeconds),
                              stop_);
    ConnectionStream stream(connection);
    bool is_closed = false;
    return tls.ok() && process_request(stream, "", 0, "", 0,
                                       /*close_connection=*/true, is_closed,
                                       /*setup_request=*/nullptr);
  }

  HttpAnswer Answer(const httplib::Request& request) const {
    if (request.method != "GET" && request.method != "HEAD") {
      return {405, "Nothing here can be changed.\n"};
    }
    if (request.path != kLivePath && request.path != kReadyPath) {
      std::optional<HttpAnswer> refusal =
          HttpRefusal(config_, request.get_header_value("Host"),
                      request.get_header_value("Authorization"));
      if (refusal) return *std::move(refusal);
    }
    // Many ranges would make a large answer of a small request.
    if (request.ranges.size() > 1) return {416, "Ask for one range.\n"};
    return handler_(
        {request.path, {request.params.begin(), request.params.end()}});
  }

  void Respond(const httplib::Request& request,
               httplib::Response& response) const {
    HttpAnswer answer = Answer(request);
    response.status = answer.status;
    if (answer.status == 401) {
      response.set_header("WWW-Authenticate",
                          R"(Basic realm="insitu", charset="UTF-8")");
    }
    if (answer.status == 405) response.set_header("Allow", "GET, HEAD");
    response.set_content(std::move(answer.body), answer.type);
  }

  HttpConfig config_;
  const std::shared_ptr<Identity> identity_;
  const HttpServer::Handler handler_;
  absl::Mutex mutex_;
  std::shared_ptr<const IdentityFiles> files_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<SSL_CTX> tls_ ABSL_GUARDED_BY(mutex_);
  std::stop_token stop_;  // Set before any connection is accepted.
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    const HttpConfig& config, std::shared_ptr<Identity> identity,
    Handler handler) {
  auto server = std::make_unique<ReadOnlyServer>(config, std::move(identity),
                                                 std::move(handler));
  RETURN_IF_ERROR(server->Listen());
  return server;
}

absl::Status AskOwnServer(const HttpConfig& config, const std::string& path) {
  Address address = config.listen;
  if (address.port == 0) return PlanError("`http.listen` has no fixed port");
  if (address.host == "0.0.0.0") address.host = "127.0.0.1";
  if (address.host == "[::]") address.host = "[::1]";
  httplib::Client client(
      absl::StrCat(config.tls ? "https://" : "http://", address.Text()));
  // It sends no secret, and the certificate need not cover this address.
  client.enable_server_certificate_verification(false);
  client.set_connection_timeout(kProbeSeconds);
  client.set_max_timeout(std::chrono::seconds(kProbeSeconds));
  const httplib::Result answer = client.Get(path);
  if (!answer) {
    return absl::UnavailableError(
        absl::StrCat("no answer at ", address.Text(), ": ",
                     httplib::to_string(answer.error())));
  }
  if (answer->status == 200) return absl::OkStatus();
  return absl::UnavailableError(absl::StripAsciiWhitespace(answer->body));
}

}  // namespace insitu
