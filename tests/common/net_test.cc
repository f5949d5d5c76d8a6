#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "common/net/endpoints.h"
#include "common/net/link.h"
#include "tests/support/matchers.h"
#include "tests/support/pipe.h"

namespace insitu {
namespace {

Envelope Numbered(uint64_t number, std::vector<Value> values = {}) {
  Envelope envelope = {.values = std::move(values)};
  envelope.message.mutable_refresh()->set_id(number);
  return envelope;
}

// A pipe whose first write waits, so that a test decides what is queued.
class HeldLink : public testing::Test {
 protected:
  absl::Notification writing_;
  absl::Notification go_on_;
  Pipe pipe_{[this](v1::LinkMessage&) {
    if (!writing_.HasBeenNotified()) writing_.Notify();
    go_on_.WaitForNotification();
    return true;
  }};
  Link sender_{pipe_.end(0)};
  Link receiver_{pipe_.end(1)};
};

TEST_F(HeldLink, ASmallMessageOvertakesTheChunksOfALargeOne) {
  Tensor large = Tensor::Zeros(DType::kUint8, {3 * kChunkBytes + 5}).value();
  large.mutable_data<uint8_t>()[3 * kChunkBytes + 4] = 42;
  EXPECT_THAT(sender_.Send(Numbered(1, {large}), absl::InfiniteFuture()),
              IsOk());
  writing_.WaitForNotification();
  EXPECT_THAT(sender_.Send(Numbered(2), absl::InfiniteFuture()), IsOk());
  go_on_.Notify();

  EXPECT_EQ(receiver_.Receive().value().message.refresh().id(), 2U);
  const Envelope second = receiver_.Receive().value();
  EXPECT_EQ(second.message.refresh().id(), 1U);
  EXPECT_TRUE(second.values.at(0).As<Tensor>()->SameBits(large));
}

TEST_F(HeldLink, TheQueueIsBounded) {
  EXPECT_THAT(sender_.Send(Numbered(0), absl::Now()), IsOk());
  writing_.WaitForNotification();
  for (size_t i = 0; i < Link::kMaxQueuedMessages; ++i) {
    EXPECT_THAT(sender_.Send(Numbered(i), absl::Now()), IsOk());
  }
  EXPECT_THAT(sender_.Send(Numbered(0), absl::Now()),
              StatusIs(StatusCode::kDeadlineExceeded));
  go_on_.Notify();
}

TEST(Link, AStrayChunkIsAnError) {
  Pipe pipe;
  Link receiver(pipe.end(1));
  v1::LinkMessage stray;
  stray.set_chunk("x");
  ASSERT_TRUE(pipe.end(0).Write(stray));
  EXPECT_THAT(receiver.Receive().status(),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("no transfer")));
}

TEST(Address, TakesNamesAndNumbers) {
  EXPECT_EQ(Address::Parse("localhost:7000").value().Text(), "127.0.0.1:7000");
  EXPECT_EQ(Address::Parse("[::1]:0").value().BareHost(), "::1");
  EXPECT_EQ(Address::Parse("a-b.example:1").value().host, "a-b.example");
  for (const char* text :
       {":1", "[::1:1", "::1:1", "[127.0.0.1:1", "[127.0.0.1]:1", "127.0.0.1",
        "127.1:1", "127.0.0.1:65536", "a b:1", "unix:/a:1", "a/b:1",
        "*.example:1"}) {
    EXPECT_THAT(Address::Parse(text).status(),
                StatusIs(StatusCode::kInvalidArgument))
        << text;
  }
}

TEST(Address, PlainTextStaysOnLoopbackUnlessAllowed) {
  for (const char* text : {"localhost:1", "[::1]:1", "127.8.9.1:1"}) {
    EXPECT_THAT(
        CheckPlaintext(Address::Parse(text).value(), {.plaintext = true}),
        IsOk())
        << text;
  }
  for (const char* text :
       {"0.0.0.0:1", "[::]:1", "128.0.0.1:1", "127.0.0.1.example:1"}) {
    const Address address = Address::Parse(text).value();
    EXPECT_THAT(
        CheckPlaintext(address, {.plaintext = true}),
        StatusIs(StatusCode::kInvalidArgument, HasSubstr("not a loopback")))
        << text;
    EXPECT_THAT(CheckPlaintext(address, {.plaintext = true,
                                         .plaintext_beyond_loopback = true}),
                IsOk());
  }
}

TEST(Proxy, KeepsAnyPasswordAndNeverQuotesIt) {
  const Proxy proxy =
      Proxy::Parse("http://me:p@s/s#%25%3a@proxy.example:3128/").value();
  EXPECT_EQ(proxy.credentials, "me:p@s/s#%:");
  EXPECT_EQ(proxy.address.Text(), "proxy.example:3128");
  for (const char* url : {"https://me:secret@a:1", "http://me:secret@a",
                          "http://secret@a:1", "http://me:secret%@a:1",
                          "http://me:secret%0a@a:1", "http://me:secret"}) {
    EXPECT_THAT(Proxy::Parse(url).status(),
                StatusIs(StatusCode::kInvalidArgument,
                         testing::Not(HasSubstr("secret"))))
        << url;
  }
}

}  // namespace
}  // namespace insitu
