#include "server/aggregation/key_ring.h"

#include <string>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "server/aggregation/masks.h"
#include "tests/support/consortium.h"
#include "tests/support/fake_clock.h"
#include "tests/support/matchers.h"

namespace insitu {
namespace {

class KeyRingTest : public testing::Test {
 protected:
  static constexpr size_t kNonces = 8;

  using Secrets = std::map<std::string, std::string>;

  absl::StatusOr<Secrets> Start(KeyRing& ring,
                                const std::vector<v1::KeyShare>& shares) {
    return ring.StartRun(absl::StrFormat("%016d", ++runs_),
                         {shares.begin(), shares.end()});
  }

  Consortium consortium_;
  FakeClock clock_;
  FakeClock other_clock_;
  KeyRing north_{consortium_.Admit("north", Role::kSite), clock_, kNonces};
  KeyRing south_{consortium_.Admit("south", Role::kSite), other_clock_};
  std::vector<v1::KeyShare> shares_ = {north_.Announce().value(),
                                       south_.Announce().value()};
  int runs_ = 0;
};

TEST_F(KeyRingTest, BothSitesOfAPairGetOneSecret) {
  const Secrets at_north = Start(north_, shares_).value();
  EXPECT_EQ(at_north.at("south").size(), 32U);
  EXPECT_EQ(Start(south_, shares_).value(),
            (Secrets{{"north", at_north.at("south")}}));
}

TEST_F(KeyRingTest, ANonceServesOnce) {
  ASSERT_TRUE(Start(north_, shares_).ok());
  --runs_;
  EXPECT_THAT(Start(north_, shares_), StatusIs(StatusCode::kPermissionDenied,
                                               HasSubstr("used before")));
}

TEST_F(KeyRingTest, AShareIsReplacedBeforeItsNoncesRunOut) {
  for (size_t run = 0; run < kNonces; ++run) {
    ASSERT_TRUE(Start(north_, shares_).ok());
    EXPECT_EQ(north_.HasUnannouncedShare(), run >= kNonces / 2);
  }
  EXPECT_THAT(Start(north_, shares_), StatusIs(StatusCode::kAborted));
  shares_[0] = north_.Announce().value();
  EXPECT_FALSE(north_.HasUnannouncedShare());
  EXPECT_TRUE(Start(north_, shares_).ok());
}

TEST_F(KeyRingTest, ItsOwnerGivesAShareUpBeforeItsPeersRefuseIt) {
  clock_.Sleep(absl::Hours(30));
  EXPECT_TRUE(Start(north_, shares_).ok());
  EXPECT_TRUE(north_.HasUnannouncedShare());
  clock_.Sleep(absl::Hours(7));
  EXPECT_THAT(Start(north_, shares_), StatusIs(StatusCode::kAborted));
  shares_[0] = north_.Announce().value();
  EXPECT_TRUE(Start(north_, shares_).ok());
  clock_.Sleep(absl::Hours(11));
  EXPECT_THAT(Start(north_, shares_),
              StatusIs(StatusCode::kPermissionDenied, HasSubstr("expired")));
}

TEST_F(KeyRingTest, OnlyASitesOwnCertificateVouchesForItsShare) {
  Consortium other;
  for (const auto& signer : {consortium_.Admit("south", Role::kCoordinator),
                             consortium_.Admit("south", Role::kPool),
                             other.Admit("south", Role::kSite)}) {
    shares_[1] = KeyRing(signer, clock_).Announce().value();
    EXPECT_THAT(Start(north_, shares_),
                StatusIs(StatusCode::kPermissionDenied,
                         HasSubstr("`south` is not to be trusted")));
  }
}

TEST_F(KeyRingTest, ASignatureCoversTheWholeShareAlsoOnceItIsKnown) {
  ASSERT_TRUE(Start(north_, shares_).ok());
  std::vector<v1::KeyShare> forged(3, shares_[1]);
  forged[0].set_public_key(AgreementKey::Generate().value().public_key());
  forged[1].set_expires_unix_seconds(forged[1].expires_unix_seconds() + 1);
  forged[2].set_site("west");
  for (const v1::KeyShare& share : forged) {
    EXPECT_THAT(Start(north_, {shares_[0], share}),
                StatusIs(StatusCode::kPermissionDenied));
  }
}

TEST(AgreementKey, RefusesKeysThatGiveAKnownSecret) {
  const AgreementKey key = AgreementKey::Generate().value();
  for (const std::string& weak :
       {std::string(32, '\0'), '\1' + std::string(31, '\0'),
        std::string("short"), std::string()}) {
    EXPECT_THAT(key.SecretWith(weak), StatusIs(StatusCode::kInvalidArgument));
  }
}

}  // namespace
}  // namespace insitu
