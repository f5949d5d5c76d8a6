#include "client/cli/doctor/handshake.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cli/doctor/route.h"
#include "common/net/tls.h"
#include "common/pki/certificate.h"
#include "openssl/err.h"
#include "openssl/ssl.h"

namespace insitu::cli::doctor {
namespace {

using Fault = pki::Verdict::Fault;
using std::string_view_literals::operator""sv;

// HTTP/2's preface and an empty SETTINGS frame. A server answers with its own.
constexpr std::string_view kGreeting =
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"sv;
constexpr char kSettingsFrame = 4;

Problem SilentProblem(const Target& target) {
  return {"port_silent",
          target.address.Text() + " takes the connection, but says nothing",
          "The daemon may be stopped or hung, another program may have the "
          "port, or a firewall may drop the traffic."};
}

Problem StrangerProblem(const Target& target) {
  return {"not_insitu",
          "what answers at " + target.address.Text() + " is no insitu daemon",
          "Check the host and the port."};
}

// One attempt at TLS 1.3. It ends before our certificate is sent unless the
// server's is good.
class TlsAttempt {
 public:
  TlsAttempt(const FileDescriptor& peer, const Address& address,
             const pki::IdentityFolder* folder)
      : folder_(folder) {
    SSL_CTX_set_min_proto_version(context_.get(), TLS1_3_VERSION);
    SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_cert_verify_callback(context_.get(), Judge, this);
    session_.reset(SSL_new(context_.get()));
    SSL* session = session_.get();
    if (folder != nullptr) {
      const pki::Certificates& own = folder->chain();
      SSL_use_certificate(session, own[0].get());
      SSL_use_PrivateKey(session, &folder->key());
      for (size_t i = 1; i < own.size(); ++i) {
        SSL_add1_chain_cert(session, own[i].get());
      }
    }
    constexpr std::array<unsigned char, 3> kHttp2 = {2, 'h', '2'};
    SSL_set_alpn_protos(session, kHttp2.data(), kHttp2.size());
    const std::string host = address.BareHost();
    if (!pki::IsIpAddress(host))
      SSL_set_tlsext_host_name(session, host.c_str());
    SSL_set_fd(session, peer.get());
    ERR_clear_error();
    Succeeded(SSL_connect(session));
  }
  TlsAttempt(const TlsAttempt&) = delete;
  TlsAttempt& operator=(const TlsAttempt&) = delete;

  // In TLS 1.3 a client learns only now whether its certificate was taken.
  bool ServerSpeaks() {
    if (SSL_is_init_finished(session_.get()) != 1) return false;
    SSL_write(session_.get(), kGreeting.data(), kGreeting.size());
    ERR_clear_error();
    char byte = 0;
    return Succeeded(SSL_read(session_.get(), &byte, 1));
  }

  // Empty if the server showed none.
  const pki::Certificates& chain() const { return chain_; }
  const pki::Verdict& verdict() const { return verdict_; }
  // Of the last failure.
  bool timed_out() const { return timed_out_; }
  int reason() const { return reason_; }

 private:
  static int Judge(X509_STORE_CTX* store, void* argument) {
    TlsAttempt& self = *static_cast<TlsAttempt*>(argument);
    const STACK_OF(X509)* shown = X509_STORE_CTX_get0_untrusted(store);
    for (int i = 0; i < sk_X509_num(shown); ++i) {
      self.chain_.emplace_back(X509_dup(sk_X509_value(shown, i)));
    }
    if (self.folder_ == nullptr || self.chain_.empty()) return 0;
    self.verdict_ = self.folder_->trust().Check(self.chain_, absl::Now());
    return self.verdict_.ok() ? 1 : 0;
  }

  bool Succeeded(int result) {
    if (result > 0) return true;
    timed_out_ = SSL_get_error(session_.get(), result) == SSL_ERROR_WANT_READ;
    reason_ = ERR_GET_REASON(ERR_peek_error());
    ERR_clear_error();
    return false;
  }

  const pki::IdentityFolder* const folder_;
  const pki::Owned<SSL_CTX, SSL_CTX_free> context_{
      SSL_CTX_new(TLS_client_method())};
  pki::Owned<SSL, SSL_free> session_;
  pki::Certificates chain_;
  pki::Verdict verdict_;
  bool timed_out_ = false;
  int reason_ = 0;
};

Problem NoCertificateProblem(const Target& target, const TlsAttempt& attempt) {
  const std::string where = target.address.Text();
  if (attempt.timed_out()) return SilentProblem(target);
  switch (attempt.reason()) {
    case SSL_R_WRONG_VERSION_NUMBER:
    case SSL_R_PACKET_LENGTH_TOO_LONG:
      return {"peer_is_plaintext", where + " answers in plain text, not TLS",
              "Give that daemon an `identity` in place of `plaintext`, or "
              "check the port."};
    case SSL_R_TLSV1_ALERT_PROTOCOL_VERSION:
    case SSL_R_UNSUPPORTED_PROTOCOL:
      return {"not_insitu", where + " does not speak TLS 1.3",
              "Check the port, and that no proxy or firewall intercepts TLS."};
    default:
      return {"connection_cut", where + " ends the connection during TLS",
              "The daemon may run in plain text, or a proxy or firewall cuts "
              "the connection. Its log may say which."};
  }
}

Problem UntrustedProblem(const Target& target, const TlsAttempt& attempt) {
  const X509* leaf = attempt.chain()[0].get();
  if (attempt.verdict().fault != Fault::kUnknownAuthority ||
      pki::PrincipalOf(X509_get_subject_name(leaf)).ok()) {
    return CertificateProblem(attempt.verdict(), /*is_own=*/false);
  }
  return {"tls_intercepted",
          absl::StrCat(target.proxy ? "the proxy seems to intercept TLS"
                                    : "something other than the daemon answers",
                       ": the certificate has no role, and comes from `",
                       pki::NameText(X509_get_issuer_name(leaf)), "`"),
          "Check the address. If it is right, have " + target.address.Text() +
              " exempted from TLS inspection; mutual TLS cannot pass it."};
}

Problem MismatchProblem(const Target& target, const Principal& server,
                        std::string detail) {
  if (std::ranges::count(target.roles, server.role) == 0) {
    return {"role", std::move(detail), "Check the host and the port."};
  }
  return {"name_not_in_certificate", std::move(detail),
          target.name.empty()
              ? "Dial a host that it names, or have it renewed with `insitu "
                "pki request --host " +
                    target.address.BareHost() + "`."
              : "Check the address, and the name's spelling."};
}

Problem RefusedProblem(const Target& target, const TlsAttempt& attempt) {
  if (attempt.timed_out()) return SilentProblem(target);
  switch (attempt.reason()) {
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
      return {"clock",
              "by the daemon's clock, our certificate is not valid now",
              "Set the clocks of both machines."};
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
      return {"certificate_unfit", "the daemon finds our certificate unfit",
              "It must be for TLS clients (clientAuth)."};
    default:
      return {"refused_by_peer",
              "the daemon refuses our certificate, though it is good here",
              "The daemon's ca.pem probably lacks our CA, or our cert.pem an "
              "intermediate CA. Otherwise the daemon's clock is wrong."};
  }
}

bool CheckTls(const FileDescriptor& peer, const Target& target,
              const pki::IdentityFolder& folder, Report& report) {
  TlsAttempt attempt(peer, target.address, &folder);
  if (attempt.chain().empty()) {
    return report.Fail("tls", NoCertificateProblem(target, attempt));
  }
  if (!attempt.verdict().ok()) {
    return report.Fail("certificate", UntrustedProblem(target, attempt));
  }
  const Principal& server = attempt.verdict().principal;
  const absl::Status fits =
      CheckIsTarget(target, server, pki::ToPem(attempt.chain()));
  if (!fits.ok()) {
    return report.Fail(
        "certificate",
        MismatchProblem(target, server, std::string(fits.message())));
  }
  if (X509_check_purpose(attempt.chain()[0].get(), X509_PURPOSE_SSL_SERVER,
                         0) != 1) {
    return report.Fail("certificate",
                       {"certificate_unfit",
                        "its certificate is not for TLS servers (serverAuth)",
                        "Its operator needs a new one."});
  }
  report.Pass("certificate",
              absl::StrCat("it is ", pki::PrincipalText(server), ", until ",
                           pki::TimeText(attempt.verdict().until)));
  if (!attempt.ServerSpeaks()) {
    return report.Fail("tls", RefusedProblem(target, attempt));
  }
  report.Pass("tls", "it takes our certificate, over TLS 1.3");
  return true;
}

bool CheckPlain(const FileDescriptor& peer, const Target& target,
                absl::Duration patience, Report& report) {
  send(peer.get(), kGreeting.data(), kGreeting.size(), MSG_NOSIGNAL);
  std::array<char, 4> head = {};  // A frame's length and type.
  const ssize_t count = recv(peer.get(), head.data(), head.size(), MSG_WAITALL);
  if (count < 0 && errno == EAGAIN) {
    return report.Fail("tls", SilentProblem(target));
  }
  if (head[0] == 0 && head[3] == kSettingsFrame) {
    report.Note("tls", "the connection is in plain text");
    return true;
  }
  Report repeated;
  const FileDescriptor again = Reach(target, patience, repeated);
  if (!again.is_open() ||
      TlsAttempt(again, target.address, nullptr).chain().empty()) {
    return report.Fail("tls", StrangerProblem(target));
  }
  return report.Fail(
      "tls", {"peer_needs_tls",
              target.address.Text() + " speaks TLS, and we plain text",
              "Use an identity: --identity FOLDER, or in a daemon's file "
              "`identity` without `plaintext`."});
}

}  // namespace

Problem CertificateProblem(const pki::Verdict& verdict, bool is_own) {
  const std::string who = is_own ? "You need" : "Its operator needs";
  switch (verdict.fault) {
    case Fault::kExpired:
      return {"expired", verdict.problem,
              absl::StrCat(who,
                           " to renew it, with `insitu pki request`, unless "
                           "this machine's clock is wrong: it says ",
                           pki::TimeText(absl::Now()), ".")};
    case Fault::kNotYetValid:
      return {"clock", verdict.problem,
              "Set this machine's clock, or that of the CA's machine."};
    case Fault::kRevoked:
      return {"revoked", verdict.problem,
              who + " a new key and certificate from the CA."};
    case Fault::kUnknownAuthority:
      return {"unknown_ca", verdict.problem,
              "Both sides need the consortium's root CA in ca.pem, and a "
              "certificate from it, followed by any intermediate CAs."};
    default:
      return {"certificate_unfit", verdict.problem,
              who + " a new certificate."};
  }
}

bool CheckConnection(const Target& target, const pki::IdentityFolder* folder,
                     absl::Duration patience, Report& report) {
  const FileDescriptor peer = Reach(target, patience, report);
  if (!peer.is_open()) return false;
  return folder == nullptr ? CheckPlain(peer, target, patience, report)
                           : CheckTls(peer, target, *folder, report);
}

}  // namespace insitu::cli::doctor
