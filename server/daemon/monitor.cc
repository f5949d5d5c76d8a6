#include "server/daemon/monitor.h"

#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "common/pki/certificate.h"
#include "server/daemon/daemon_log.h"

namespace insitu {

Monitor::Monitor(std::optional<HttpConfig> config,
                 std::shared_ptr<Identity> identity,
                 const std::atomic<bool>& is_stopping)
    : config_(std::move(config)),
      identity_(std::move(identity)),
      is_stopping_(is_stopping) {}

absl::Status Monitor::Start() {
  if (!config_) return absl::OkStatus();
  auto server = HttpServer::Start(*config_, identity_,
                                  std::bind_front(&Monitor::Answer, this));
  if (server.ok()) {
    server_ = *std::move(server);
    LOG(INFO) << "monitoring at " << server_->Url();
  } else if (config_->is_optional) {
    LOG(WARNING) << server.status().message()
                 << ". There is no status page, and there are no metrics";
  } else {
    return server.status();
  }
  return absl::OkStatus();
}

void Monitor::Show(const DaemonViews* views) {
  absl::MutexLock lock(mutex_);
  views_ = views;
}

absl::Status Monitor::CheckReady() const {
  if (is_stopping_) return absl::UnavailableError("it is stopping");
  if (views_ == nullptr) return absl::UnavailableError("it is starting");
  return views_->check_ready ? views_->check_ready() : absl::OkStatus();
}

void Monitor::Measure(Readings& readings) const {
  readings.Gauge("insitu_build_info", "The release, as a label.", 1,
                 {{"version", INSITU_VERSION}});
  readings.Gauge("insitu_ready", "1 while the daemon can take work.",
                 CheckReady().ok() ? 1 : 0);
  readings.Gauge("process_start_time_seconds", "When the daemon started.",
                 absl::ToDoubleSeconds(start_ - absl::UnixEpoch()));
  readings.Total("insitu_log_lines_dropped_total",
                 "Lines that standard error did not take.",
                 static_cast<double>(DroppedLogLines()));
  if (identity_ != nullptr) {
    const auto own = pki::CertificateInfo::Of(identity_->Files()->certificates);
    if (own.ok()) {
      readings.Gauge("insitu_certificate_expiry_timestamp_seconds",
                     "When the daemon's own certificate expires.",
                     absl::ToDoubleSeconds(own->expires - absl::UnixEpoch()));
    }
  }
  if (views_ != nullptr && views_->measure) views_->measure(readings);
}

HttpAnswer Monitor::Answer(const HttpRequest& request) {
  if (request.path == kLivePath) return {.body = "alive\n"};
  absl::ReaderMutexLock lock(mutex_);
  if (request.path == "/metrics") {
    return {.body = MetricsText([this](Readings& readings) {
              mutex_.AssertReaderHeld();
              Measure(readings);
            }),
            .type = "text/plain; version=0.0.4; charset=utf-8"};
  }
  if (request.path == kReadyPath || views_ == nullptr) {
    const absl::Status ready = CheckReady();
    if (ready.ok()) return {.body = "ready\n"};
    return {503, absl::StrCat("not ready: ", ready.message(), "\n")};
  }
  if (views_->pages) {
    if (auto page = views_->pages(request)) return *std::move(page);
  }
  return {404, absl::StrCat("There is no such page. Try /metrics, ", kLivePath,
                            " or ", kReadyPath, ".\n")};
}

}  // namespace insitu
