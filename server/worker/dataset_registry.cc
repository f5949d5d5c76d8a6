#include "server/worker/dataset_registry.h"

#include "absl/log/log.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "common/program/value_codec.h"

namespace insitu {

DatasetRegistry::DatasetRegistry(
    const std::map<std::string, DatasetConfig>& configs) {
  for (const auto& [name, config] : configs) {
    entries_[name].config = config;
    Inspect(name, entries_[name]);
  }
}

DatasetRegistry::Inspected DatasetRegistry::Inspect(const std::string& name,
                                                    Entry& entry) {
  absl::MutexLock lock(entry.mutex);
  std::string version = Dataset::CurrentVersion(entry.config.options);
  if (version == entry.last.version) return entry.last;
  Inspected& last = entry.last;
  last = {std::move(version), Dataset::Open(entry.config.options)};
  entry.is_readable = last.data.ok();
  if (last.data.ok()) {
    last.version = (*last.data)->version();
    LOG(INFO) << "serving `" << name << "` from " << entry.config.options.path;
  } else {
    LOG(WARNING) << "cannot serve `" << name
                 << "`: " << last.data.status().message();
  }
  return last;
}

absl::StatusOr<OpenDataset> DatasetRegistry::Open(const std::string& name,
                                                  const std::string& version,
                                                  std::string_view analyst) {
  auto found = entries_.find(name);
  if (found == entries_.end()) {
    return DataError("there is no dataset `", name, "`");
  }
  RETURN_IF_ERROR(
      WithPrefix(CheckAccess(found->second.config.policy, analyst, absl::Now()),
                 absl::StrCat("`", name, "`")));
  const Inspected now = Inspect(name, found->second);
  if (now.version != version) {
    return absl::AbortedError(
        absl::StrCat("the file of `", name, "` changed during the job"));
  }
  RETURN_IF_ERROR(now.data.status());
  return OpenDataset{*now.data, found->second.config.policy};
}

google::protobuf::RepeatedPtrField<v1::Dataset> DatasetRegistry::Describe() {
  google::protobuf::RepeatedPtrField<v1::Dataset> datasets;
  for (auto& [name, entry] : entries_) {
    const Inspected now = Inspect(name, entry);
    v1::Dataset& dataset = *datasets.Add();
    dataset.set_name(name);
    dataset.set_version(now.version);
    *dataset.mutable_policy() = PublishedPolicy(entry.config.policy);
    if (!now.data.ok()) {
      dataset.set_problem(ToProto(now.data.status()).message());
      continue;
    }
    for (const ColumnSchema& column : (*now.data)->columns()) {
      ToProto(column, *dataset.add_columns());
    }
  }
  return datasets;
}

std::map<std::string, bool> DatasetRegistry::LastKnownHealth() const {
  std::map<std::string, bool> health;
  for (const auto& [name, entry] : entries_) health[name] = entry.is_readable;
  return health;
}

}  // namespace insitu
