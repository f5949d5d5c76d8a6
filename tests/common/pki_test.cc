#include "absl/time/clock.h"
#include "common/net/endpoints.h"
#include "common/pki/authority.h"
#include "insitu/v1/worker.grpc.pb.h"
#include "tests/support/matchers.h"
#include "tests/support/scratch_folder.h"

namespace insitu {
namespace {

// Refuses every call with a description of its caller.
class CallerEcho : public v1::Worker::Service {
  grpc::Status ListModels(grpc::ServerContext* context,
                          const v1::ListModelsRequest*,
                          v1::ListModelsResponse*) override {
    const Caller caller = CallerOf(*context);
    return {grpc::StatusCode::ABORTED,
            (caller.relayed ? "relayed " : "") +
                (caller.principal ? pki::PrincipalText(*caller.principal)
                                  : "anonymous")};
  }
};

class Consortium : public testing::Test {
 protected:
  Consortium() {
    EXPECT_THAT(pki::InitAuthority(ca_, "test", absl::Hours(1)), IsOk());
  }

  std::shared_ptr<Identity> Issue(const std::string& name, Role role) {
    const std::filesystem::path folder = folder_.path() / name;
    EXPECT_THAT(pki::WriteRequest(folder, {{name, role}, {"localhost"}}),
                IsOk());
    EXPECT_THAT(pki::SignRequest({.authority = ca_,
                                  .request = folder / "request.pem",
                                  .role = role,
                                  .lifetime = absl::Hours(1),
                                  .out = folder}),
                IsOk());
    return Identity::Load(folder).value();
  }

  RunningServer Serve(const Security& security) {
    return StartServer({.listen = Address(),
                        .security = security,
                        .access = {{"/insitu.v1.Worker/", {Role::kAdmin}}},
                        .services = {&echo_}})
        .value();
  }

  static std::string CallAs(const std::shared_ptr<grpc::Channel>& channel,
                            const std::string& claimed) {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + absl::Minutes(1)));
    context.AddMetadata(std::string(kRelayedAnalystKey), claimed);
    v1::ListModelsResponse ignored;
    return v1::Worker::NewStub(channel)
        ->ListModels(&context, {}, &ignored)
        .error_message();
  }

  ScratchFolder folder_;
  std::filesystem::path ca_ = folder_.path() / "ca";
  CallerEcho echo_;
};

TEST_F(Consortium, OnlyAnInProcessCallerCanNameAnAnalyst) {
  const RunningServer running = Serve({Issue("north", Role::kSite)});
  const auto remote = OpenChannel({running.address.value(), {Role::kSite}},
                                  {Issue("root", Role::kAdmin)});
  EXPECT_EQ(CallAs(remote.value(), "other"), "admin `root`");
  const auto local = running.server->InProcessChannel({});
  EXPECT_EQ(CallAs(local, "other"), "relayed analyst `other`");
  EXPECT_EQ(CallAs(local, ""), "relayed analyst ``");
}

TEST_F(Consortium, CallersInPlainTextAreAnonymous) {
  const RunningServer running = Serve({.plaintext = true});
  const auto remote =
      OpenChannel({running.address.value()}, {.plaintext = true});
  EXPECT_EQ(CallAs(remote.value(), "other"), "anonymous");
  EXPECT_EQ(CallAs(running.server->InProcessChannel({}), ""),
            "relayed anonymous");
}

TEST_F(Consortium, TlsWithoutAnIdentityIsAnError) {
  EXPECT_THAT(StartServer({.listen = Address()}).status(),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("identity")));
  EXPECT_THAT(OpenChannel({}, {}).status(),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("identity")));
}

TEST_F(Consortium, ASignatureHoldsForOneMessageAndOneSigner) {
  const auto north = Issue("north", Role::kSite);
  const auto south = Issue("south", Role::kSite);
  const Signature signature = north->Sign("message").value();
  EXPECT_THAT(south->CheckSignature("message", signature), IsOk());
  EXPECT_EQ(south->Verify(signature.certificates).value(), north->principal());
  const auto refused = StatusIs(StatusCode::kUnauthenticated);
  EXPECT_THAT(south->CheckSignature("massage", signature), refused);
  const std::string other = south->Files()->certificates;
  for (const Signature& forged :
       {Signature{other + signature.certificates, signature.bytes},
        Signature{signature.certificates, ""},
        Signature{"", signature.bytes}}) {
    EXPECT_THAT(south->CheckSignature("message", forged), refused);
  }
}

TEST_F(Consortium, NoChangeToACertificateChangesWhomItNames) {
  const auto north = Issue("north", Role::kSite);
  const std::string pem = north->Files()->certificates;
  size_t accepted = 0;
  for (size_t at = 0; at < pem.size(); ++at) {
    std::string changed = pem;
    changed[at] = changed[at] == 'A' ? 'z' : 'A';
    for (const std::string& text : {changed, pem.substr(0, at)}) {
      const absl::StatusOr<Principal> named = north->Verify(text);
      accepted += named.ok() ? 1 : 0;
      EXPECT_EQ(named.value_or(north->principal()), north->principal());
    }
  }
  // Only the last line break and Base64's spare bits mean nothing.
  EXPECT_LE(accepted, 3U);
  EXPECT_THAT(north->Verify(north->Files()->authorities).status(),
              StatusIs(StatusCode::kUnauthenticated, HasSubstr("role")));
}

}  // namespace
}  // namespace insitu
