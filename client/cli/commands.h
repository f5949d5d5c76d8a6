// The commands, with their options as main.cc has parsed them. Each prints its
// answer, and blocks until it is done.
#ifndef CLIENT_CLI_COMMANDS_H_
#define CLIENT_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "insitu/connect.h"
#include "insitu/op.h"

namespace insitu::cli {

struct CommonOptions {
  std::string worker;
  std::string coordinator;
  sdk::ConnectOptions connect;
  bool json = false;

  // Where a worker's calls go: to the coordinator, if that relays them.
  const std::string& worker_or_relay() const {
    return connect.site.empty() ? worker : coordinator;
  }
};

struct OpsOptions {
  std::optional<std::string> name;
  std::string domain;
  int64_t opset = 0;
  std::optional<std::string> check;
};

absl::Status Ops(const CommonOptions& common, const OpsOptions& options);
absl::Status Workers(const CommonOptions& common);
absl::Status Datasets(const CommonOptions& common);

// --input or --parameter NAME=FILE.npy
struct FileBinding {
  std::string name;
  std::string file;
};

// --dataset NAME=DATASET:COLUMN,...
struct DatasetBinding {
  std::string name;
  std::string dataset;
  std::vector<std::string> columns;  // None means all.
};

// What `model run`, `run` and `explain` share.
struct JobOptions {
  std::vector<FileBinding> files;
  std::vector<std::string> outputs;  // None means all.
  std::optional<double> timeout_seconds;
  std::optional<std::string> save;
  sdk::Device device = sdk::Device::kAuto;  // For a coordinator's job.
  bool detach = false;                      // Likewise.
};

absl::Status ModelList(const CommonOptions& common);
absl::Status ModelShow(const CommonOptions& common, const std::string& name);
absl::Status ModelLoad(const CommonOptions& common, const std::string& name,
                       const std::string& file);
absl::Status ModelRun(const CommonOptions& common, const std::string& name,
                      const JobOptions& options);
absl::Status ModelUnload(const CommonOptions& common, const std::string& name);

struct ProgramOptions {
  std::string file;
  JobOptions job;
  std::vector<DatasetBinding> datasets;
  std::vector<FileBinding> parameters;
  std::vector<std::string> sites;  // None means all.
  std::vector<std::string> exclude;
  bool dropna = false;
  bool row_by_row = false;
  bool check_numerics = false;
  bool stacks = false;  // For `explain`.
  std::vector<std::string> models;
  bool analyze = false;
  std::optional<std::string> dot;
  std::optional<std::string> trace;
};

absl::Status Run(const CommonOptions& common, const ProgramOptions& options);
absl::Status Explain(const CommonOptions& common,
                     const ProgramOptions& options);

// With no job, it lists those that are paused.
absl::Status Debug(const CommonOptions& common, const std::string& job);

// --set KEY=VALUE
struct Setting {
  std::string key;
  std::string value;
};

struct StatsOptions {
  std::string procedure;
  // One of these two gives the input.
  std::string dataset;
  std::optional<std::string> program;
  std::vector<std::string> sites;  // None means all.
  std::vector<std::string> exclude;
  std::vector<std::string> models;
  std::optional<std::string> options_file;
  std::vector<Setting> settings;
  bool dry_run = false;
  std::optional<std::string> manifest;
  JobOptions job;
};

absl::Status Stats(const CommonOptions& common, const StatsOptions& options);

struct WaitOptions {
  std::optional<std::string> manifest;
  JobOptions job;
};

absl::Status JobsList(const CommonOptions& common);
absl::Status JobsShow(const CommonOptions& common, const std::string& name);
absl::Status JobsWait(const CommonOptions& common, const std::string& name,
                      const WaitOptions& options);
absl::Status JobsCancel(const CommonOptions& common, const std::string& name);
absl::Status JobsRemove(const CommonOptions& common, const std::string& name);

// SITE:DATASET=FILE, or a SITE alone.
struct SiteFile {
  std::string site;
  std::string dataset;
  std::string file;
};

struct LocalOptions {
  std::vector<SiteFile> files;
  std::vector<std::string> columns;
  std::vector<std::string> missing;
  std::string mode = "aggregate";
  std::optional<int64_t> min_rows;
  std::optional<int64_t> min_cell;
  std::vector<std::string> allow;
  std::optional<int64_t> threads;
  int pool = 0;
  std::vector<std::string> pool_roots;
  int port = 0;
  std::optional<int> status_port;
  bool tls = false;
};

absl::Status Local(const CommonOptions& common, const LocalOptions& options);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_COMMANDS_H_
