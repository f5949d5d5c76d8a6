#include "server/worker/config.h"

#include "tests/support/matchers.h"
#include "tests/support/scratch_folder.h"

namespace insitu {
namespace {

constexpr std::string_view kStart = "name: north\nlisten: 127.0.0.1:0\n";

TEST(WorkerConfig, ADatasetsPolicyKeysOverrideTheSitesOneByOne) {
  const ScratchFolder folder;
  const auto config =
      WorkerConfig::Load(folder.Write("worker.yaml", std::string(kStart) + R"(
policy: {min_rows: 20}
datasets:
  plain: a.csv
  own:
    path: /data/b.csv
    missing: {chol: [0], "*": ["?"]}
    policy: {allow: [extremes]}
)"));
  ASSERT_THAT(config, IsOk());
  const DatasetConfig& plain = config->datasets.at("plain");
  EXPECT_EQ(plain.options.path, folder.path() / "a.csv");
  EXPECT_EQ(plain.policy.mode, Policy::Mode::kAggregate);
  EXPECT_THAT(plain.policy.allow, ElementsAre());
  const DatasetConfig& own = config->datasets.at("own");
  EXPECT_EQ(own.options.path, "/data/b.csv");
  EXPECT_THAT(own.options.missing.at("chol"), ElementsAre("0"));
  EXPECT_EQ(own.policy.min_rows, 20);
  EXPECT_EQ(own.policy.min_cell, 3);
  EXPECT_THAT(own.policy.allow, ElementsAre("extremes"));
}

TEST(WorkerConfig, ThresholdsOnADatasetApplyEvenAtAPublicSite) {
  const ScratchFolder folder;
  const auto config =
      WorkerConfig::Load(folder.Write("worker.yaml", std::string(kStart) + R"(
policy: {mode: public}
datasets:
  open: {path: a.csv}
  guarded: {path: b.csv, policy: {min_rows: 50}}
)"));
  ASSERT_THAT(config, IsOk());
  EXPECT_EQ(config->datasets.at("open").policy.mode, Policy::Mode::kPublic);
  EXPECT_EQ(config->datasets.at("guarded").policy.mode,
            Policy::Mode::kAggregate);
}

TEST(WorkerConfig, ReadsAFileAsWindowsSavesIt) {
  const ScratchFolder folder;
  const auto config = WorkerConfig::Load(folder.Write(
      "worker.yaml", "\xEF\xBB\xBFname: Zürich\r\nlisten: localhost:7001\r\n"));
  ASSERT_THAT(config, IsOk());
  EXPECT_EQ(config->name, "Zürich");
  EXPECT_EQ(config->network.listen->port, 7001);
}

TEST(WorkerConfig, AMistakeNamesLineAndKey) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"policy:\n  min_row: 5", ":4: `policy.min_row` is not a known key"},
      {"policy: {min_cell: 2.5}",
       ":3: `policy.min_cell` must be a whole number"},
      {"policy: {mode: open}", "`policy.mode` must be `aggregate` or `public`"},
      {"policy: {mode: approved}", "not available"},
      {"policy: {secure_aggregation: true}", "not available"},
      {"policy: {allow: [max]}", "`policy.allow` has `max`"},
      {"policy: public", "`policy` must be a map"},
      {"policy: {}\npolicy: {mode: public}", ":4: `policy` is given twice"},
      {"---\npolicy: {min_rows: 50}", "must be one YAML document"},
      {"datasets: {a: {columns: [x]}}", "`datasets.a.path` is required"},
      {"datasets: {a: {path: a, missing: [NULL]}}", "put it in quotes"},
      {"threads: 0", "`threads` must be a whole number from 1"},
      {"version: 2", "`version` must be 1"},
      {"datasets: [", "is not valid YAML"},
  };
  const ScratchFolder folder;
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(
        WorkerConfig::Load(folder.Write("w.yaml", std::string(kStart) + text))
            .status(),
        StatusIs(StatusCode::kInvalidArgument, HasSubstr(message)));
  }
  EXPECT_THAT(WorkerConfig::Load(folder.path() / "absent.yaml").status(),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("cannot read")));
}

}  // namespace
}  // namespace insitu
