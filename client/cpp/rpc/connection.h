// Calls to one daemon, each with a deadline and open to cancellation.
#ifndef CLIENT_CPP_RPC_CONNECTION_H_
#define CLIENT_CPP_RPC_CONNECTION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "common/base/errors.h"
#include "common/net/endpoints.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/sync_stream.h"
#include "insitu/connect.h"
#include "insitu/op.h"
#include "insitu/v1/model.pb.h"

namespace insitu::sdk::internal {

// For a call that computes nothing, and for one that does and has no timeout.
inline constexpr absl::Duration kQueryTimeout = absl::Seconds(30);
inline constexpr absl::Duration kWorkTimeout = absl::Hours(24);
inline constexpr absl::Duration kLongestTimeout = absl::Hours(365 * 24);
// How long a call outlasts its job, so that the coordinator can say which site
// was late.
inline constexpr absl::Duration kGrace = absl::Seconds(5);

// Why a call failed, if the cause may pass by itself.
enum class Outage : uint8_t { kNone, kNotReached, kCutOff, kStopping };
Outage OutageOf(const absl::Status& status);

struct CallLimits {
  // Fails on a timeout that is not positive.
  static absl::StatusOr<CallLimits> Of(const RunOptions& options);

  // For a request's `timeout_ms`: what is left of the user's, or else 0.
  int64_t TimeoutMs() const;

  absl::Time deadline = absl::Now() + kQueryTimeout;
  std::stop_token stop;
  bool has_timeout = false;  // The deadline is the user's.
};

// Thread-safe.
class Connection {
 public:
  // One call. Its stream must go before it does.
  class Call {
   public:
    Call(Connection& connection, const CallLimits& limits);

    grpc::ClientContext* context() { return &context_; }
    const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

    // Rewords what gRPC itself reports. A daemon's own errors stay as they are.
    absl::Status Outcome(const grpc::Status& status);

    // Ends a stream whose messages were `handled` well or badly. The daemon's
    // error comes first, since it is why a stream stops short.
    template <typename Stream, typename Response>
    absl::Status Finish(Stream& stream, Response scratch,
                        const absl::Status& handled) {
      const bool gave_up = stream.Read(&scratch);
      if (gave_up) context_.TryCancel();
      while (gave_up && stream.Read(&scratch)) continue;
      const absl::Status outcome = Outcome(stream.Finish());
      return gave_up || outcome.ok() ? handled : outcome;
    }

   private:
    Connection& connection_;
    const std::shared_ptr<grpc::Channel> channel_;
    const CallLimits limits_;
    grpc::ClientContext context_;
    std::stop_callback<std::function<void()>> on_stop_;
  };

  // The daemon must have one of `roles`. `service` is the full name, for
  // errors. Connects on first use.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(
      std::string_view address, std::vector<Role> roles,
      const ConnectOptions& options, std::string service);
  Connection(Target target, Security security, std::string site,
             std::string service);

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Ask(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      const Request& request, const CallLimits& limits = {}) {
    Call call(*this, limits);
    Stub stub(call.channel());
    Response response;
    RETURN_IF_ERROR(
        call.Outcome((stub.*method)(call.context(), request, &response)));
    return response;
  }

  // Both daemons load models alike. `request` names the model or the session.
  template <typename Stub>
  absl::StatusOr<v1::ModelMetadata> SendModel(v1::LoadModelRequest request,
                                              std::string_view onnx,
                                              const CallLimits& limits) {
    Call call(*this, limits);
    Stub stub(call.channel());
    v1::ModelMetadata metadata;
    const auto stream = stub.LoadModel(call.context(), &metadata);
    WriteModel(std::move(request), onnx, *stream);
    RETURN_IF_ERROR(call.Outcome(stream->Finish()));
    return metadata;
  }

 private:
  static void WriteModel(v1::LoadModelRequest request, std::string_view onnx,
                         grpc::ClientWriter<v1::LoadModelRequest>& stream);
  absl::Status Reopen() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::shared_ptr<grpc::Channel> Channel();
  absl::Status Unreachable(std::string_view grpc_words) const;

  const Target target_;
  const Security security_;
  const std::string site_;  // If the coordinator relays the calls.
  const std::string service_;
  absl::Mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_ ABSL_GUARDED_BY(mutex_);
  // The identity as it was when the channel was made.
  std::shared_ptr<const IdentityFiles> files_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_RPC_CONNECTION_H_
