// insitu-bare-stream IDENTITY: the floor for transfer.py. A gRPC server with
// the daemons' TLS, which parses and copies nothing. /Bare/Take drops all that
// it is sent, and /Bare/GiveN sends N messages of 1 MiB.
#include <iostream>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/base/errors.h"
#include "common/net/endpoints.h"
#include "grpcpp/generic/callback_generic_service.h"

namespace insitu {
namespace {

class BareCall : public grpc::ServerGenericBidiReactor {
 public:
  explicit BareCall(std::string_view method) {
    if (absl::ConsumePrefix(&method, "/Bare/Give") &&
        absl::SimpleAtoi(method, &left_)) {
      const grpc::Slice bytes(std::string(1 << 20, 'x'));
      message_ = grpc::ByteBuffer(&bytes, 1);
      WriteNext(/*ok=*/true);
    } else {
      StartRead(&message_);
    }
  }

  void OnReadDone(bool ok) override {
    ok ? StartRead(&message_) : Finish(grpc::Status::OK);
  }
  void OnWriteDone(bool ok) override { WriteNext(ok); }
  void OnDone() override { delete this; }

 private:
  void WriteNext(bool ok) {
    ok&& left_-- > 0 ? StartWrite(&message_) : Finish(grpc::Status::OK);
  }

  grpc::ByteBuffer message_;
  int left_ = 0;
};

class BareService : public grpc::CallbackGenericService {
  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* call) override {
    return new BareCall(call->method());
  }
};

absl::Status Serve(const char* folder) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Identity> identity,
                   Identity::Load(folder));
  BareService service;
  ASSIGN_OR_RETURN(const RunningServer running,
                   StartServer({.listen = Address(),
                                .security = {identity},
                                .access = {{"/Bare/", {Role::kAnalyst}}},
                                .generic_service = &service}));
  std::cout << running.address.value_or(Address()).Text() << '\n' << std::flush;
  running.server->Wait();
  return absl::OkStatus();
}

}  // namespace
}  // namespace insitu

int main(int argc, char** argv) {
  std::cerr << (argc == 2 ? insitu::Serve(argv[1])
                          : insitu::PlanError("it takes an identity folder"))
            << '\n';
  return 1;
}
