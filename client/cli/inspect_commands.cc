// insitu ops, workers and datasets.
#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/descriptions.h"
#include "client/cli/listings.h"
#include "client/cli/message_files.h"
#include "client/cli/text.h"
#include "client/cpp/rpc/coordinator_client.h"
#include "client/cpp/rpc/worker_client.h"
#include "common/base/errors.h"

namespace insitu::cli {
namespace {

using sdk::internal::CoordinatorClient;
using sdk::internal::WorkerClient;

// Only the domain nd4j follows ND4J's conventions. Elsewhere a name may mean
// other arguments, or another op altogether.
absl::Status CheckOps(WorkerClient& worker, const std::string& file,
                      bool json) {
  ASSIGN_OR_RETURN(const auto wanted, ReadOpList(file));
  std::map<std::string, Row> domains_of;
  for (const char* domain : {"insitu", "ai.onnx", "ai.onnx.ml", "nd4j"}) {
    ASSIGN_OR_RETURN(const auto listed, worker.ListOps(domain));
    for (const auto& op : listed.oplist()) {
      domains_of[op.name()].emplace_back(domain);
    }
  }
  Row runs, same_name, missing;
  std::vector<Row> rows = {{"OP", "RUNS"}};
  absl::flat_hash_set<std::string> seen;
  for (const auto& op : wanted.oplist()) {
    if (!seen.insert(op.name()).second) continue;
    const Row& domains = domains_of[op.name()];
    if (std::ranges::count(domains, "nd4j") > 0) {
      runs.push_back(op.name());
      rows.push_back({op.name(), "yes"});
    } else if (domains.empty()) {
      missing.push_back(op.name());
      rows.push_back({op.name(), "no"});
    } else {
      same_name.push_back(op.name());
      rows.push_back({op.name(), "no; only its name is in " +
                                     absl::StrJoin(domains, ", ")});
    }
  }
  if (json) {
    return Print(absl::StrCat("{\n \"runs\": ", JsonStrings(runs),
                              ",\n \"same_name\": ", JsonStrings(same_name),
                              ",\n \"missing\": ", JsonStrings(missing),
                              "\n}\n"));
  }
  return Print(absl::StrCat(
      Tabulate(std::move(rows)), "\nOf ", seen.size(), " ops, the worker runs ",
      runs.size(), " with ND4J's conventions. ", same_name.size(),
      " only share a name with an op of another domain, and ", missing.size(),
      " are missing.\n"));
}

// One worker's datasets come back as those of a site named by its address, or
// by --site.
absl::StatusOr<v1::ListSitesResponse> ListSites(const CommonOptions& common) {
  if (common.worker_or_relay().empty()) {
    ASSIGN_OR_RETURN(
        const auto coordinator,
        CoordinatorClient::Connect(common.coordinator, common.connect));
    return coordinator->ListSites();
  }
  ASSIGN_OR_RETURN(
      const auto worker,
      WorkerClient::Open(common.worker_or_relay(), common.connect));
  ASSIGN_OR_RETURN(const auto listed, worker->ListDatasets());
  v1::ListSitesResponse response;
  v1::Site& site = *response.add_sites();
  site.set_name(common.connect.site.empty() ? common.worker
                                            : common.connect.site);
  site.set_online(true);
  *site.mutable_datasets() = listed.datasets();
  return response;
}

}  // namespace

absl::Status Ops(const CommonOptions& common, const OpsOptions& options) {
  ASSIGN_OR_RETURN(
      const auto worker,
      WorkerClient::Open(common.worker_or_relay(), common.connect));
  if (options.check) return CheckOps(*worker, *options.check, common.json);
  if (options.name) {
    ASSIGN_OR_RETURN(
        const auto op,
        worker->DescribeOp({*options.name, options.domain, options.opset}));
    return common.json ? PrintJson(op) : Print(OpText(op));
  }
  ASSIGN_OR_RETURN(const auto list, worker->ListOps(options.domain));
  return common.json ? PrintJson(list) : Print(OpsTable(list));
}

absl::Status Workers(const CommonOptions& common) {
  ASSIGN_OR_RETURN(const auto sites, ListSites(common));
  return common.json ? PrintJson(sites) : Print(WorkersTable(sites));
}

absl::Status Datasets(const CommonOptions& common) {
  ASSIGN_OR_RETURN(const auto sites, ListSites(common));
  return common.json ? PrintJson(sites) : Print(DatasetsTable(sites));
}

}  // namespace insitu::cli
