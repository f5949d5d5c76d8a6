#include "server/coordinator/store/member_store.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "common/base/errors.h"

namespace insitu {

std::vector<v1::Registration> MemberStore::Load(
    const std::vector<std::string>& sites) {
  std::vector<v1::Registration> known;
  if (!database_.status().ok()) return known;
  const absl::Status status = database_.Write(
      Database::Survives::kLossOfPower, [&](Sql& sql) -> absl::Status {
        std::vector<std::string> former;
        RETURN_IF_ERROR(
            sql.Query("SELECT name, registration FROM members", {},
                      [&](const SqlRow& row) -> absl::Status {
                        v1::Registration registration;
                        if (std::ranges::count(sites, row.Bytes(0)) > 0 &&
                            registration.ParseFromString(row.Bytes(1)) &&
                            registration.name() == row.Bytes(0)) {
                          known.push_back(std::move(registration));
                        } else {
                          former.emplace_back(row.Bytes(0));
                        }
                        return absl::OkStatus();
                      }));
        for (const std::string& name : former) {
          RETURN_IF_ERROR(
              sql.Run("DELETE FROM members WHERE name = ?", {name}));
        }
        return absl::OkStatus();
      });
  LOG_IF(WARNING, !status.ok())
      << "cannot recall the sites: " << status.message();
  return known;
}

void MemberStore::Save(const v1::Registration& registration) {
  if (!database_.status().ok()) return;
  // The rest holds for one link or one start of the worker.
  v1::Registration lasting;
  lasting.set_name(registration.name());
  lasting.set_software_version(registration.software_version());
  *lasting.mutable_datasets() = registration.datasets();
  {
    absl::MutexLock lock(mutex_);
    const std::string bytes = lasting.SerializeAsString();
    if (std::exchange(latest_[lasting.name()], bytes) == bytes) return;
    outstanding_.insert(lasting.name());
  }
  SaveOutstanding();
}

void MemberStore::SaveOutstanding() {
  absl::MutexLock lock(mutex_);
  if (outstanding_.empty()) return;
  const absl::Status status = database_.Write(
      Database::Survives::kLossOfPower, [&](Sql& sql) -> absl::Status {
        mutex_.AssertHeld();
        for (const std::string& name : outstanding_) {
          RETURN_IF_ERROR(
              sql.Run("INSERT INTO members VALUES (?1, ?2) ON CONFLICT DO "
                      "UPDATE SET registration = ?2 WHERE registration != ?2",
                      {name, Sql::Blob{latest_[name]}}));
        }
        return absl::OkStatus();
      });
  if (status.ok()) outstanding_.clear();
  LOG_IF_EVERY_N_SEC(WARNING, !status.ok(), 60)
      << "cannot store what a site registered: " << status.message();
}

}  // namespace insitu
