#include "common/ops/pooled_schema.h"

#include "absl/container/flat_hash_map.h"
#include "common/base/errors.h"
#include "common/ops/lazy_table.h"
#include "common/types/column_kinds.h"

namespace insitu {
namespace {

// Times with a zone are in UTC, and those without are on the site's own clock.
std::string_view ContentOf(const ColumnSchema& column) {
  return HasTimeZone(column) ? "timestamps with a time zone"
                             : ContentOf(column.kind);
}

}  // namespace

std::string HarmonisingHint(const std::vector<ColumnSchema>& schema,
                            const ColumnRead& read) {
  for (const std::string& name : read.columns) {
    if (CheckRead(schema, {read.form, {name}}).ok()) continue;
    const absl::StatusOr<const ColumnSchema*> column = FindColumn(schema, name);
    if (!column.ok()) {
      return ". If the site has it under another name, its operator can map "
             "that under `rename`";
    }
    if ((*column)->kind != ColumnKind::kString) break;
    return absl::StrCat(kTextHint, kDeclareHint);
  }
  return "";
}

std::vector<PooledColumn> PoolSchemas(const Source& source) {
  std::vector<PooledColumn> columns;
  absl::flat_hash_map<std::string_view, size_t> positions;
  Strings deciding_sites;  // The site that each column's kind comes from.
  for (const Source::Site& site : source.sites) {
    for (const ColumnSchema& column : site.columns) {
      auto [entry, is_new] = positions.try_emplace(column.name, columns.size());
      if (is_new) {
        columns.push_back({column});
        deciding_sites.push_back(site.name);
      }
      const size_t index = entry->second;
      ColumnSchema& pooled = columns[index].schema;
      if (ContentOf(column) == ContentOf(pooled) ||
          column.kind == ColumnKind::kNull) {
        continue;
      }
      if (pooled.kind != ColumnKind::kNull &&
          !(HoldsNumbers(pooled.kind) && HoldsNumbers(column.kind))) {
        columns[index].problem =
            WithDetail(DataError("column `", column.name, "` of `",
                                 source.dataset, "` holds ", ContentOf(pooled),
                                 " at ", deciding_sites[index], " but ",
                                 ContentOf(column), " at ", site.name,
                                 column.kind == ColumnKind::kString ||
                                         pooled.kind == ColumnKind::kString
                                     ? absl::StrCat(kTextHint, kDeclareHint)
                                     : ""),
                       {.sites = {deciding_sites[index], site.name}});
      } else if (column.kind > pooled.kind) {
        pooled = column;
        deciding_sites[index] = site.name;
      }
    }
  }
  return columns;
}

}  // namespace insitu
