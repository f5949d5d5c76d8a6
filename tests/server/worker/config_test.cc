#include "server/worker/config.h"

#include "common/base/errors.h"
#include "tests/support/matchers.h"
#include "tests/support/scratch_folder.h"

namespace insitu {
namespace {

constexpr std::string_view kStart =
    "name: north\nplaintext: true\nlisten: 127.0.0.1:0\n";

absl::StatusOr<WorkerConfig> LoadWorkerConfig(
    const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(const ConfigNode root, ConfigNode::Load(file));
  return WorkerConfig::Read(root);
}

TEST(WorkerConfig, ADatasetsPolicyKeysOverrideTheSitesOneByOne) {
  const ScratchFolder folder;
  const auto config =
      LoadWorkerConfig(folder.Write("worker.yaml", std::string(kStart) + R"(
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
      LoadWorkerConfig(folder.Write("worker.yaml", std::string(kStart) + R"(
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

TEST(WorkerConfig, ADatasetKeepsTheSitesLimitsUnlessItNamesOthers) {
  const ScratchFolder folder;
  const auto config =
      LoadWorkerConfig(folder.Write("worker.yaml", std::string(kStart) + R"(
policy:
  mode: approved
  analysts: [ann]
  expires: 2030-01-31
  hidden_columns: [id]
datasets:
  silent: {path: a.csv, policy: {min_rows: 50}}
  own:
    path: b.csv
    policy: {mode: aggregate, analysts: [], expires: 2028-02-29, hidden_columns: [name]}
)"));
  ASSERT_THAT(config, IsOk());
  const Policy& silent = config->datasets.at("silent").policy;
  EXPECT_EQ(silent.mode, Policy::Mode::kApproved);
  EXPECT_EQ(silent.analysts, Strings{"ann"});
  EXPECT_EQ(silent.expires, absl::CivilDay(2030, 1, 31));
  const DatasetConfig& own = config->datasets.at("own");
  EXPECT_EQ(own.policy.mode, Policy::Mode::kAggregate);
  EXPECT_EQ(own.policy.analysts, Strings());
  EXPECT_EQ(own.policy.expires, absl::CivilDay(2028, 2, 29));
  EXPECT_THAT(own.options.hidden_columns, ElementsAre("id", "name"));
}

TEST(WorkerConfig, AnEmptyKeyOfVersionOneStillCountsAsLeftOut) {
  const ScratchFolder folder;
  const auto config = LoadWorkerConfig(folder.Write(
      "worker.yaml", std::string(kStart) + "version: 1\npolicy: {min_rows: }"));
  ASSERT_THAT(config, IsOk());
  EXPECT_EQ(config->policy.min_rows, 10);
}

TEST(WorkerConfig, AnExpiryIsADateInOneForm) {
  const ScratchFolder folder;
  for (const char* date : {"2030-02-30", "2030-13-01", "2030-1-5", "30-01-05",
                           "01/02/2030", "2030", "2030-01-05T10:00:00Z",
                           "12030-1-05", "-030-01-05", "never", "''"}) {
    EXPECT_THAT(
        LoadWorkerConfig(
            folder.Write("w.yaml",
                         std::string(kStart) + "policy:\n  expires: " + date))
            .status(),
        StatusIs(StatusCode::kInvalidArgument, HasSubstr("must be a date")))
        << date;
  }
}

TEST(Policy, ExpiresAfterItsLastDayInUtc) {
  const Policy policy = {.expires = absl::CivilDay(2030, 1, 31)};
  // date -u -d 2030-02-01 +%s
  const absl::Time midnight = absl::FromUnixSeconds(1896134400);
  EXPECT_THAT(CheckAccess(policy, "", midnight - absl::Nanoseconds(1)), IsOk());
  EXPECT_THAT(CheckAccess(policy, "", midnight),
              StatusIs(StatusCode::kPermissionDenied, HasSubstr("(expires)")));
}

TEST(WorkerConfig, ReadsAFileAsWindowsSavesIt) {
  const ScratchFolder folder;
  const auto config =
      LoadWorkerConfig(folder.Write("worker.yaml",
                                    "\xEF\xBB\xBFname: Zürich\r\nplaintext: "
                                    "true\r\nlisten: localhost:7001\r\n"));
  ASSERT_THAT(config, IsOk());
  EXPECT_EQ(config->name, "Zürich");
  EXPECT_EQ(config->network.listen->port, 7001);
}

TEST(WorkerConfig, AMistakeNamesLineAndKey) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"policy:\n  min_row: 5", ":5: `policy.min_row` is not a known key"},
      {"policy: {min_cell: 2.5}",
       ":4: `policy.min_cell` must be a whole number"},
      {"policy: {mode: open}", "`policy.mode` must be `aggregate`, `approved`"},
      {"policy: {secure_aggregation: true}", "needs an `identity`"},
      {"datasets: {a: {path: a, policy: {secure_aggregation: true}}}",
       "`datasets.a.policy.secure_aggregation` needs an `identity`"},
      {"policy: {analysts: ann}", "`policy.analysts` must be a list"},
      {"policy: {analysts: ['']}", "`policy.analysts` needs a name"},
      {"policy: {hidden_columns: id}",
       "`policy.hidden_columns` must be a list"},
      {"policy:\n  analysts:\n  # - ann", ":5: `policy.analysts` has no value"},
      {"policy: {hidden_columns: }", "`policy.hidden_columns` has no value"},
      {"policy: {expires: }", "`policy.expires` has no value"},
      {"policy: {secure_aggregation: }", "has no value"},
      {"policy: {mode: }", "`policy.mode` has no value"},
      {"version: 1\npolicy: {analysts: }", "`policy.analysts` has no value"},
      {"policy: {allow: [max]}", "`policy.allow` has `max`"},
      {"policy: public", "`policy` must be a map"},
      {"policy: {}\npolicy: {mode: public}", ":5: `policy` is given twice"},
      {"---\npolicy: {min_rows: 50}", "must be one YAML document"},
      {"datasets: {a: {columns: [x]}}", "`datasets.a.path` is required"},
      {"datasets: {a: {path: a, missing: [NULL]}}", "put it in quotes"},
      {"threads: 0", "`threads` must be a whole number from 1"},
      {"version: 3", "`version` must be"},
      {"datasets: [", "is not valid YAML"},
  };
  const ScratchFolder folder;
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(
        LoadWorkerConfig(folder.Write("w.yaml", std::string(kStart) + text))
            .status(),
        StatusIs(StatusCode::kInvalidArgument, HasSubstr(message)));
  }
  for (const char* stray_comma :
       {"\n,name: north", "{\"name\": \"north\"\n},"}) {
    EXPECT_THAT(LoadWorkerConfig(folder.Write("w.yaml", stray_comma)).status(),
                StatusIs(StatusCode::kInvalidArgument,
                         HasSubstr(":2: the file must be one YAML document")));
  }
  EXPECT_THAT(
      LoadWorkerConfig("/dev/zero").status(),
      StatusIs(StatusCode::kInvalidArgument, HasSubstr("longer than 16 MiB")));
  EXPECT_THAT(LoadWorkerConfig(folder.path() / "absent.yaml").status(),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("cannot read")));
}

}  // namespace
}  // namespace insitu
