#include "server/coordinator/site_dialer.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "insitu/v1/link.grpc.pb.h"

namespace insitu {
namespace {

constexpr absl::Duration kShortestPause = absl::Milliseconds(10);
constexpr absl::Duration kLongestPause = absl::Milliseconds(500);

}  // namespace

SiteDialer::SiteDialer(Membership& membership, std::string site,
                       Address address)
    : membership_(membership),
      site_(std::move(site)),
      address_(std::move(address)),
      thread_(&SiteDialer::DialRepeatedly, this) {}

SiteDialer::~SiteDialer() {
  {
    absl::MutexLock lock(mutex_);
    stopping_ = true;
    if (call_ != nullptr) call_->TryCancel();
  }
  thread_.join();
}

void SiteDialer::DialRepeatedly() {
  absl::Duration pause = kShortestPause;
  while (true) {
    const absl::Time start = absl::Now();
    DialOnce();
    pause = absl::Now() - start > kLongestPause
                ? kShortestPause
                : std::min(2 * pause, kLongestPause);
    absl::MutexLock lock(mutex_);
    if (mutex_.AwaitWithTimeout(absl::Condition(&stopping_), pause)) return;
  }
}

void SiteDialer::DialOnce() {
  // The one call without a deadline: it is meant to last, and keepalive pings
  // end it if the site stops answering.
  grpc::ClientContext context;
  {
    absl::MutexLock lock(mutex_);
    if (stopping_) return;
    call_ = &context;
  }
  const auto stub =
      v1::Link::NewStub(*OpenChannel({address_}, {.plaintext = true}));
  const auto stream = stub->Open(&context);
  GrpcTransport transport(*stream, context);
  membership_.ServeLink(site_, transport, [&](absl::Status reason) {
    const grpc::Status status = stream->Finish();
    if (!absl::IsUnavailable(reason)) return reason;
    return absl::UnavailableError(
        status.error_code() == grpc::StatusCode::UNIMPLEMENTED
            ? absl::StrCat("what answers at ", address_.Text(),
                           " is not a worker")
            : absl::StrCat("there is no connection to ", address_.Text()));
  });
  absl::MutexLock lock(mutex_);
  call_ = nullptr;
}

}  // namespace insitu
