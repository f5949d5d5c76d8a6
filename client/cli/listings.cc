#include "client/cli/listings.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/text.h"

namespace insitu::cli {
namespace {

std::string PolicyText(const v1::Policy& policy) {
  std::string text = policy.mode();
  if (policy.mode() != "public") {
    absl::StrAppend(&text, ", min_rows ", policy.min_rows(), ", min_cell ",
                    policy.min_cell(), policy.allow().empty() ? "" : ", allow ",
                    absl::StrJoin(policy.allow(), " "));
  }
  if (policy.secure_aggregation()) text += ", secure_aggregation";
  if (!policy.expires().empty()) text += ", expires " + policy.expires();
  if (policy.restricted()) {
    text += policy.analysts().empty()
                ? ", for other analysts"
                : ", for named analysts such as " + policy.analysts(0);
  }
  return text;
}

std::string ColumnsText(const v1::Dataset& dataset) {
  if (!dataset.problem().empty()) return "unreadable: " + dataset.problem();
  Row columns;
  for (const v1::ColumnSchema& column : dataset.columns()) {
    columns.push_back(absl::StrCat(column.name(), ": ", column.arrow_type()));
  }
  return absl::StrJoin(columns, ", ");
}

}  // namespace

std::string OpsTable(const org::nd4j::ir::OpDescriptorList& list) {
  using Arg = org::nd4j::ir::ArgDescriptor;
  std::vector<Row> rows = {{"OP", "INPUTS", "OUTPUTS", "ATTRIBUTES"}};
  for (const org::nd4j::ir::OpDescriptor& op : list.oplist()) {
    Row& row = rows.emplace_back(Row{op.name(), "", "", ""});
    for (const Arg& arg : op.argdescriptor()) {
      const int column = arg.argtype() == Arg::INPUT_TENSOR    ? 1
                         : arg.argtype() == Arg::OUTPUT_TENSOR ? 2
                                                               : 3;
      const std::string name = arg.name() + (arg.isarray() ? "[]" : "");
      absl::StrAppend(&row[column], row[column].empty() ? "" : ", ",
                      arg.argoptional() ? "(" + name + ")" : name);
    }
  }
  return Tabulate(std::move(rows));
}

std::string WorkersTable(const v1::ListSitesResponse& response) {
  std::vector<Row> rows = {{"SITE", "DATASETS", "STATE"}};
  for (const v1::Site& site : response.sites()) {
    rows.push_back({site.name(), absl::StrCat(site.datasets_size()),
                    absl::StrCat(site.online() ? "online" : "offline",
                                 site.dials_in() ? " (dials in)" : "",
                                 site.online() ? "" : ": " + site.problem())});
  }
  std::string sites = Tabulate(std::move(rows));
  if (response.pool().empty()) return sites;
  std::vector<Row> pool = {
      {"POOL WORKER", "THREADS", "MEMORY", "SPILLED", "STATE"}};
  for (const v1::PoolWorker& worker : response.pool()) {
    pool.push_back({worker.name(), absl::StrCat(worker.threads()),
                    absl::StrCat(worker.memory_bytes() >> 20, " MiB"),
                    absl::StrCat(worker.spilled_bytes() >> 20, " MiB"),
                    worker.draining() ? "draining" : "online"});
  }
  return absl::StrCat(response.sites().empty() ? "" : sites + "\n",
                      Tabulate(std::move(pool)));
}

std::string DatasetsTable(const v1::ListSitesResponse& response) {
  std::vector<Row> rows = {{"DATASET", "SITE", "POLICY", "COLUMNS"}};
  for (const v1::Site& site : response.sites()) {
    for (const v1::Dataset& dataset : site.datasets()) {
      rows.push_back({dataset.name(), site.name(), PolicyText(dataset.policy()),
                      ColumnsText(dataset)});
    }
  }
  std::sort(rows.begin() + 1, rows.end());
  return Tabulate(std::move(rows));
}

std::string ModelsTable(const v1::ListModelsResponse& response) {
  std::vector<Row> rows = {{"MODEL", "BYTES", "SHA-256"}};
  for (const v1::ListModelsResponse::Model& model : response.models()) {
    rows.push_back({model.name(), absl::StrCat(model.size()), model.sha256()});
  }
  return Tabulate(std::move(rows));
}

}  // namespace insitu::cli
