#include "server/coordinator/site_sources.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/program/value_codec.h"
#include "common/types/column_spelling.h"

namespace insitu {
namespace {

bool Has(const Strings& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

absl::Status CheckSiteNames(const ClusterSnapshot& cluster,
                            const Strings& names) {
  for (const std::string& name : names) {
    if (cluster.sites.contains(name)) continue;
    Strings known;
    for (const auto& [site, unused] : cluster.sites) known.push_back(site);
    return PlanError("there is no site `", name, "`; the sites are ",
                     absl::StrJoin(known, ", "));
  }
  return absl::OkStatus();
}

// Gives one name to columns that sites spell differently: the plain spelling if
// a site has it, else the first site's. A worker finds its own column by that
// name. Where one site has two such columns, all keep their names.
void AlignColumnNames(Source& source) {
  std::map<std::string, std::string> chosen;
  std::set<std::string> in_doubt;
  for (const Source::Site& site : source.sites) {
    std::set<std::string> seen;
    for (const ColumnSchema& column : site.columns) {
      const std::string plain = PlainSpelling(column.name);
      if (!seen.insert(plain).second) in_doubt.insert(plain);
      std::string& name = chosen.try_emplace(plain, column.name).first->second;
      if (column.name == plain) name = plain;
    }
  }
  for (Source::Site& site : source.sites) {
    for (ColumnSchema& column : site.columns) {
      const std::string plain = PlainSpelling(column.name);
      if (!in_doubt.contains(plain)) column.name = chosen[plain];
    }
  }
}

}  // namespace

absl::StatusOr<Source> ResolveSource(const ClusterSnapshot& cluster,
                                     const std::string& dataset,
                                     const Strings& chosen,
                                     const Strings& excluded) {
  RETURN_IF_ERROR(CheckSiteNames(cluster, chosen));
  RETURN_IF_ERROR(CheckSiteNames(cluster, excluded));
  Source source = {.dataset = dataset};
  Strings unknown;
  Strings broken;
  Strings problems;
  std::set<std::string> other_datasets;
  for (const auto& [name, site] : cluster.sites) {
    if (Has(excluded, name) || !(chosen.empty() || Has(chosen, name))) continue;
    auto found = site.datasets.find(dataset);
    const bool has_it = found != site.datasets.end();
    if (!site.registered) {
      unknown.push_back(name);
    } else if (has_it && found->second.problem().empty()) {
      Source::Site& member = source.sites.emplace_back(name);
      for (const v1::ColumnSchema& column : found->second.columns()) {
        member.columns.push_back(FromProto(column));
      }
    } else if (has_it || !chosen.empty()) {
      broken.push_back(name);
      problems.push_back(absl::StrCat(
          "`", dataset, "` at ", name, ": ",
          has_it ? found->second.problem() : "the site has no such dataset"));
    }
    for (const auto& [other, unused] : site.datasets) {
      other_datasets.insert(other);
    }
  }
  if (!broken.empty()) {
    return WithDetail(DataError(absl::StrJoin(problems, "\n")),
                      {.sites = broken});
  }
  if (!unknown.empty()) {
    return WithDetail(absl::UnavailableError("sites have not registered"),
                      {.sites = unknown});
  }
  AlignColumnNames(source);
  if (!source.sites.empty()) return source;
  return DataError("no site", excluded.empty() ? "" : " that is not excluded",
                   " has a dataset `", dataset, "`",
                   other_datasets.empty() ? "" : "; the datasets are ",
                   absl::StrJoin(other_datasets, ", "));
}

}  // namespace insitu
