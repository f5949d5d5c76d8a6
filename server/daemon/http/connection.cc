#include "server/daemon/http/connection.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "openssl/err.h"

namespace insitu {
namespace {

constexpr int kConnectionCheckMs = 100;
constexpr size_t kMaxTransferBytes = 1 << 16;

int TransferSize(size_t size) {
  return static_cast<int>(std::min(size, kMaxTransferBytes));
}

}  // namespace

absl::StatusOr<TlsContext> ServerContextOf(const IdentityFiles& files) {
  ASSIGN_OR_RETURN(const pki::Key key, pki::ParseKey(files.key, "key.pem"));
  ASSIGN_OR_RETURN(const pki::Certificates chain,
                   pki::ParseCertificates(files.certificates, "cert.pem"));
  TlsContext context(SSL_CTX_new(TLS_server_method()));
  bool ok = context != nullptr &&
            SSL_CTX_set_min_proto_version(context.get(), TLS1_3_VERSION) == 1 &&
            SSL_CTX_use_certificate(context.get(), chain[0].get()) == 1 &&
            SSL_CTX_use_PrivateKey(context.get(), key.get()) == 1;
  for (size_t i = 1; ok && i < chain.size(); ++i) {
    ok = SSL_CTX_add1_chain_cert(context.get(), chain[i].get()) == 1;
  }
  if (!ok) return PlanError("cannot set up HTTPS: ", pki::TakeOpenSslError());
  return context;
}

HttpConnection::HttpConnection(int socket, SSL_CTX* tls, absl::Time deadline,
                               std::stop_token stop)
    : socket_(socket), deadline_(deadline), stop_(std::move(stop)) {
  if (BIO_socket_nbio(socket, 1) != 1) return;
  stream_.reset(BIO_new_socket(socket, BIO_NOCLOSE));
  if (tls == nullptr || stream_ == nullptr) return;
  BIO* const encrypted = BIO_new_ssl(tls, /*client=*/0);
  stream_.reset(encrypted == nullptr ? nullptr
                                     : BIO_push(encrypted, stream_.release()));
}

HttpConnection::~HttpConnection() {
  stream_.reset();
  ERR_clear_error();
  close(socket_);
}

ssize_t HttpConnection::Read(char* bytes, size_t size) {
  return Retry(
      [&] { return BIO_read(stream_.get(), bytes, TransferSize(size)); });
}

ssize_t HttpConnection::Write(const char* bytes, size_t size) {
  return Retry(
      [&] { return BIO_write(stream_.get(), bytes, TransferSize(size)); });
}

ssize_t HttpConnection::Retry(absl::FunctionRef<int()> transfer) {
  while (stream_ != nullptr && !stop_.stop_requested() &&
         absl::Now() < deadline_) {
    const int done = transfer();
    if (done > 0 || BIO_should_retry(stream_.get()) == 0) return done;
    pollfd wanted = {.fd = socket_, .events = POLLIN};
    if (BIO_should_write(stream_.get()) != 0) wanted.events = POLLOUT;
    poll(&wanted, 1, kConnectionCheckMs);
  }
  return -1;
}

}  // namespace insitu
