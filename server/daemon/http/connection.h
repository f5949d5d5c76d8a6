#ifndef SERVER_DAEMON_HTTP_CONNECTION_H_
#define SERVER_DAEMON_HTTP_CONNECTION_H_

#include <sys/types.h>

#include <cstddef>
#include <stop_token>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/pki/identity.h"
#include "common/pki/pem.h"
#include "openssl/ssl.h"

namespace insitu {

using TlsContext = pki::Owned<SSL_CTX, SSL_CTX_free>;

// For a server that shows this certificate, and asks for none.
absl::StatusOr<TlsContext> ServerContextOf(const IdentityFiles& files);

// An accepted socket, which it owns, with one deadline for all of its use.
// cpp-httplib's own streams have a timeout for each read, so a peer that
// trickles would keep a thread for hours.
class HttpConnection {
 public:
  // `tls` may be null.
  HttpConnection(int socket, SSL_CTX* tls, absl::Time deadline,
                 std::stop_token stop);
  ~HttpConnection();

  HttpConnection(const HttpConnection&) = delete;
  HttpConnection& operator=(const HttpConnection&) = delete;

  int socket() const { return socket_; }
  // As read(2) and write(2).
  ssize_t Read(char* bytes, size_t size);
  ssize_t Write(const char* bytes, size_t size);

 private:
  ssize_t Retry(absl::FunctionRef<int()> transfer);

  const int socket_;
  const absl::Time deadline_;
  const std::stop_token stop_;
  pki::Owned<BIO, BIO_free_all> stream_;  // Null if it could not be set up.
};

}  // namespace insitu

#endif  // SERVER_DAEMON_HTTP_CONNECTION_H_
