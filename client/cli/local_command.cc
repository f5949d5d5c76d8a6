// insitu local: real daemons on loopback.
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <map>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/daemon.h"
#include "client/cli/interrupt.h"
#include "client/cli/local_identities.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "client/cpp/lazy/conversions.h"
#include "client/cpp/rpc/coordinator_client.h"
#include "common/base/errors.h"

namespace insitu::cli {
namespace {

constexpr absl::Duration kClusterCheckInterval = absl::Milliseconds(50);
constexpr absl::Duration kOnlineTimeout = absl::Minutes(10);

// By key, values in JSON, which the daemons read as YAML.
using JsonFields = std::map<std::string, std::string>;

std::string JsonObject(const JsonFields& fields) {
  auto field = [](std::string* out, const auto& entry) {
    absl::StrAppend(out, JsonString(entry.first), ": ", entry.second);
  };
  return absl::StrCat("{", absl::StrJoin(fields, ", ", field), "}");
}

std::string JsonTexts(const std::map<std::string, std::string>& texts) {
  JsonFields fields;
  for (const auto& [key, text] : texts) fields[key] = JsonString(text);
  return JsonObject(fields);
}

// By site, and then by dataset.
absl::StatusOr<std::map<std::string, JsonFields>> DatasetsBySite(
    const LocalOptions& options) {
  std::map<std::string, JsonFields> sites;
  for (const auto& [site, dataset, file] : options.files) {
    JsonFields& datasets = sites[site];
    if (file.empty()) continue;
    std::error_code error;
    const std::string path = std::filesystem::absolute(file, error);
    if (!std::filesystem::is_regular_file(path, error)) {
      return PlanError("site ", site, ": there is no file ", file);
    }
    RETURN_IF_ERROR(sdk::internal::CheckUtf8(path));
    JsonFields source = {{"path", JsonString(path)}};
    if (!options.columns.empty()) {
      source["columns"] = JsonStrings(options.columns);
    }
    if (!options.missing.empty()) {
      source["missing"] = JsonStrings(options.missing);
    }
    if (!datasets.emplace(dataset, JsonObject(source)).second) {
      return PlanError("site ", site, " has two files for ", dataset);
    }
  }
  return sites;
}

// The pool serves no files unless asked to, since by default any user of this
// machine can call the cluster.
absl::StatusOr<JsonFields> PoolWorkerConfig(const LocalOptions& options,
                                            const std::string& spill) {
  std::vector<std::string> roots;
  for (const std::string& root : options.pool_roots) {
    std::error_code shows_in_worker;
    const std::string path = std::filesystem::absolute(root, shows_in_worker);
    RETURN_IF_ERROR(sdk::internal::CheckUtf8(path));
    roots.push_back(
        JsonObject({{"path", JsonString(path)}, {"write", "true"}}));
  }
  JsonFields config = {
      {"listen", JsonString("127.0.0.1:0")},
      {"pool", JsonObject({{"roots", "[" + absl::StrJoin(roots, ", ") + "]"},
                           {"spill", JsonString(spill)}})}};
  if (options.threads) config["threads"] = absl::StrCat(*options.threads);
  return config;
}

JsonFields SharedWorkerConfig(const LocalOptions& options) {
  JsonFields policy = {{"mode", JsonString(options.mode)},
                       {"allow", JsonStrings(options.allow)}};
  if (options.min_rows) policy["min_rows"] = absl::StrCat(*options.min_rows);
  if (options.min_cell) policy["min_cell"] = absl::StrCat(*options.min_cell);
  JsonFields config = {{"listen", JsonString("127.0.0.1:0")},
                       {"policy", JsonObject(policy)}};
  if (options.threads) config["threads"] = absl::StrCat(*options.threads);
  return config;
}

std::string HttpBlock(const LocalOptions& options) {
  if (!options.status_port) return "false";
  return JsonObject({{"listen", JsonString(absl::StrCat(
                                    "127.0.0.1:", *options.status_port))}});
}

// Owns the daemons, and the temporary folder with their files.
class LocalCluster {
 public:
  explicit LocalCluster(std::stop_token stop) : stop_(std::move(stop)) {}
  ~LocalCluster() {
    for (const auto& daemon : daemons_) daemon->AskToStop();
    daemons_.clear();
    std::error_code ignored;
    if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
  }

  absl::Status Start(const LocalOptions& options) {
    ASSIGN_OR_RETURN(const auto sites, DatasetsBySite(options));
    RETURN_IF_ERROR(MakeFolder());
    RETURN_IF_ERROR(MakeLocalAuthority(folder_ / "ca"));
    if (options.tls) {
      analyst_ = folder_ / "analyst";
      RETURN_IF_ERROR(MakeLocalIdentity(folder_ / "ca",
                                        {"analyst", Role::kAnalyst}, analyst_,
                                        /*allow_shared_name=*/false));
    }
    JsonFields config = SharedWorkerConfig(options);
    for (const auto& [site, datasets] : sites) {
      config["name"] = JsonString(site);
      config["datasets"] = JsonObject(datasets);
      configs_[site] = NextConfig();
      RETURN_IF_ERROR(
          Launch("insitu-worker", config, {site, Role::kSite}, "site " + site));
    }
    auto daemon = daemons_.begin();
    for (const auto& [site, datasets] : sites) {
      ASSIGN_OR_RETURN(workers_[site], (*daemon++)->WaitUntilReady(stop_));
    }
    RETURN_IF_ERROR(Launch(
        "insitu-coordinator",
        {{"listen", JsonString(absl::StrCat("127.0.0.1:", options.port))},
         {"http", HttpBlock(options)},
         {"sites", JsonTexts(workers_)}},
        {"coordinator", Role::kCoordinator}, "the coordinator"));
    ASSIGN_OR_RETURN(coordinator_, daemons_.back()->WaitUntilReady(stop_));
    RETURN_IF_ERROR(StartPool(options));
    return WaitUntilOnline(options.pool);
  }

  std::string Addresses(bool json) const {
    if (json) {
      return JsonObject({{"coordinator", JsonString(coordinator_)},
                         {"workers", JsonTexts(workers_)},
                         {"configs", JsonTexts(configs_)},
                         {"identity",
                          analyst_.empty() ? "null" : JsonString(analyst_)}}) +
             "\n";
    }
    std::vector<Row> rows = {{"DAEMON", "ADDRESS", "CONFIGURATION"},
                             {"coordinator", coordinator_, ""}};
    for (const auto& [site, address] : workers_) {
      rows.push_back({"worker " + site, address, configs_.at(site)});
    }
    return absl::StrCat(Tabulate(std::move(rows)), "\n",
                        analyst_.empty()
                            ? "Connections are plain text, open to any user of "
                              "this machine; --tls changes that."
                            : "Connections use TLS. Give clients --identity " +
                                  Printable(analyst_),
                        "\nReady. Ctrl-C stops the cluster.\n");
  }

  // Waits a moment. Fails if a daemon has ended, or a stop is requested.
  absl::Status Pause() {
    absl::SleepFor(kClusterCheckInterval);
    if (stop_.stop_requested()) return absl::CancelledError("interrupted");
    for (const auto& daemon : daemons_) {
      RETURN_IF_ERROR(daemon->CheckIsRunning());
    }
    return absl::OkStatus();
  }

 private:
  absl::Status MakeFolder() {
    std::error_code error;
    const auto parent = std::filesystem::temp_directory_path(error);
    if (error) return PlanError("TMPDIR is no folder: ", error.message());
    std::string path = parent / "insitu-XXXXXX";
    if (mkdtemp(path.data()) == nullptr) {
      return PlanError("cannot make a folder in ", parent.string(), ": ",
                       std::generic_category().message(errno));
    }
    folder_ = path;
    return absl::OkStatus();
  }

  // A worker keeps its state beside its configuration, so each has a folder.
  std::filesystem::path NextConfig() const {
    return folder_ / absl::StrCat(daemons_.size()) / "config.yaml";
  }

  // In plain text the identity only signs, for secure aggregation.
  absl::Status Launch(const std::string& program, JsonFields config,
                      const Principal& principal, std::string title) {
    const std::filesystem::path file = NextConfig();
    std::error_code shows_on_writing;
    std::filesystem::create_directory(file.parent_path(), shows_on_writing);
    // A site may be called `analyst`.
    RETURN_IF_ERROR(
        WithPrefix(MakeLocalIdentity(folder_ / "ca", principal,
                                     file.parent_path() / "identity",
                                     /*allow_shared_name=*/true),
                   title));
    config["identity"] = JsonString("identity");
    if (analyst_.empty()) config["plaintext"] = "true";
    RETURN_IF_ERROR(WriteFile(file, JsonObject(config)));
    ASSIGN_OR_RETURN(auto daemon,
                     Daemon::Start(program, file, std::move(title)));
    daemons_.push_back(std::move(daemon));
    return absl::OkStatus();
  }

  absl::Status StartPool(const LocalOptions& options) {
    ASSIGN_OR_RETURN(JsonFields config, PoolWorkerConfig(options, folder_));
    config["coordinator"] = JsonString(coordinator_);
    for (int number = 0; number < options.pool; ++number) {
      const std::string name = absl::StrCat("pool-", number);
      if (!configs_.emplace(name, NextConfig()).second) {
        return PlanError("a site has the name of the pool worker ", name);
      }
      config["name"] = JsonString(name);
      RETURN_IF_ERROR(Launch("insitu-worker", config, {name, Role::kPool},
                             "pool worker " + name));
      ASSIGN_OR_RETURN(workers_[name], daemons_.back()->WaitUntilReady(stop_));
    }
    return absl::OkStatus();
  }

  absl::Status WaitUntilOnline(int pool) {
    ASSIGN_OR_RETURN(const auto client,
                     sdk::internal::CoordinatorClient::Connect(
                         coordinator_, {.identity = analyst_}, stop_));
    const absl::Time deadline = absl::Now() + kOnlineTimeout;
    while (true) {
      ASSIGN_OR_RETURN(const auto listed, client->ListSites());
      std::string offline =
          listed.pool_size() < pool ? "a pool worker has not joined" : "";
      for (const v1::Site& site : listed.sites()) {
        if (!site.online()) offline = site.name() + ": " + site.problem();
        for (const v1::Dataset& dataset : site.datasets()) {
          if (dataset.problem().empty()) continue;
          return DataError("site ", site.name(), " cannot read ",
                           dataset.name(), ": ", dataset.problem());
        }
      }
      if (offline.empty()) return absl::OkStatus();
      if (absl::Now() > deadline) return absl::UnavailableError(offline);
      RETURN_IF_ERROR(Pause());
    }
  }

  const std::stop_token stop_;
  std::filesystem::path folder_;
  std::vector<std::unique_ptr<Daemon>> daemons_;
  std::string coordinator_;
  std::map<std::string, std::string> workers_;  // Addresses, by name.
  std::map<std::string, std::string> configs_;  // Paths, by name.
  std::string analyst_;  // The identity's folder; empty in plain text.
};

}  // namespace

absl::Status Local(const CommonOptions& common, const LocalOptions& options) {
  // A reader that has left must not end this process before it has cleaned up.
  std::signal(SIGPIPE, SIG_IGN);
  const Interrupt interrupt;
  LocalCluster cluster(interrupt.token());
  absl::Status status = cluster.Start(options);
  if (status.ok()) status = Print(cluster.Addresses(common.json));
  while (status.ok()) status = cluster.Pause();
  return Interrupt::signal() != 0 ? absl::OkStatus() : status;
}

}  // namespace insitu::cli
