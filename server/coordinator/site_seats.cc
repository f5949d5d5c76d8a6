#include "server/coordinator/site_seats.h"

#include <algorithm>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace insitu {
namespace {

// A worker whose link was cut is back well within this.
constexpr absl::Duration kSeatIsKeptFor = absl::Seconds(3);
constexpr size_t kMaxPredecessors = 64;

absl::Status TwoWorkersError(const std::string& site) {
  return absl::AlreadyExistsError(
      absl::StrCat("two workers claim to be ", site,
                   ", and the one that came later is used. Stop one of them"));
}

}  // namespace

absl::Status SiteSeats::Take(const std::string& site,
                             const std::string& instance, CallGuard& link) {
  absl::MutexLock lock(mutex_);
  Seat& seat = seats_[site];
  if (seat.instance && seat.instance != instance) {
    if (std::ranges::count(seat.predecessors, instance) > 0 &&
        (seat.link != nullptr || absl::Now() - seat.vacated < kSeatIsKeptFor)) {
      return TwoWorkersError(site);
    }
    LOG(INFO) << "another worker process now serves " << site;
    std::erase(seat.predecessors, instance);
    if (seat.predecessors.size() == kMaxPredecessors) {
      seat.predecessors.pop_front();
    }
    seat.predecessors.push_back(*seat.instance);
  }
  seat.instance = instance;
  while (CallGuard* const old = seat.link) {
    old->End(absl::UnavailableError("it opened a new link"));
    auto has_left = [&] { return seat.link != old; };
    mutex_.Await(absl::Condition(&has_left));
    if (seat.instance != instance) return TwoWorkersError(site);
  }
  seat.link = &link;
  return absl::OkStatus();
}

void SiteSeats::Leave(const std::string& site) {
  absl::MutexLock lock(mutex_);
  Seat& seat = seats_[site];
  seat.link = nullptr;
  seat.vacated = absl::Now();
}

}  // namespace insitu
