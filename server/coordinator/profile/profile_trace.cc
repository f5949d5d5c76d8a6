#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "server/coordinator/profile/profile_views.h"
#include "server/coordinator/profile/wording.h"

namespace insitu {
namespace {

constexpr size_t kSlowestStepsInTrace = 5;

// The text must be legible already.
std::string TraceString(std::string_view text) {
  return absl::StrCat(
      "\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
}

std::string Microseconds(int64_t nanoseconds) {
  return absl::StrFormat("%d.%03d", nanoseconds / 1000, nanoseconds % 1000);
}

// Steps take turns on each block of rows, so they have no spans of their own.
std::string TraceArguments(const v1::Profile::Stage& stage) {
  std::vector<const v1::Profile::Step*> timed;
  for (const v1::Profile::Step& step : stage.steps()) {
    if (step.has_time_ns()) timed.push_back(&step);
  }
  std::ranges::stable_sort(timed, std::greater(), &v1::Profile::Step::time_ns);
  timed.resize(std::min(timed.size(), kSlowestStepsInTrace));
  std::vector<std::string> slowest;
  slowest.reserve(timed.size());
  for (const v1::Profile::Step* step : timed) {
    slowest.push_back(TraceString(
        absl::StrCat(ShortLine(step->line()), " ", step->op(), " (",
                     v1::InstructionType_Name(step->type()), "): ",
                     TimeText(step->time_ns(),
                              stage.detail() == v1::PROFILE_DETAIL_COARSE))));
  }
  return absl::StrCat(
      stage.has_rows() ? absl::StrCat(R"("rows":)", stage.rows(), ",") : "",
      R"("bytes_sent":)", stage.bytes_sent(), R"(,"bytes_received":)",
      stage.bytes_received(), R"(,"slowest":[)", absl::StrJoin(slowest, ","),
      "]");
}

class TraceWriter {
 public:
  void AddStage(const v1::Profile::Stage& stage) {
    AddSpan(TrackOf(stage.place(), stage.kind() == "pool"), stage.kind(),
            absl::StrCat("stage ", stage.number(), ": ", stage.kind()),
            stage.start_ns(), stage.time_ns(), TraceArguments(stage));
  }

  void AddTask(const TimelineTask& task) {
    AddSpan(TrackOf(task.worker, true), "task",
            absl::StrCat("partition ", task.partition), task.start_ns,
            task.time_ns, "");
  }

  std::string Json() const {
    return absl::StrCat(R"({"displayTimeUnit":"ms","traceEvents":[)", "\n",
                        absl::StrJoin(events_, ",\n"), "\n]}\n");
  }

 private:
  struct Track {
    size_t process = 0;
    std::vector<int64_t> lane_ends;
  };

  // A pool worker may have a site's name.
  Track& TrackOf(const std::string& place, bool is_pool) {
    const auto [entry, is_new] = tracks_.try_emplace(
        {place, is_pool && !place.empty()}, Track{tracks_.size() + 1});
    if (is_new) {
      events_.push_back(absl::StrFormat(
          R"({"ph":"M","name":"process_name","pid":%d,"args":{"name":%s}})",
          entry->second.process, TraceString(PlaceText(place))));
    }
    return entry->second;
  }

  // Viewers drop spans that overlap on one thread, so each takes a free lane.
  void AddSpan(Track& track, std::string_view category, std::string_view name,
               int64_t start_ns, int64_t time_ns, std::string_view arguments) {
    size_t lane = 0;
    while (lane < track.lane_ends.size() && track.lane_ends[lane] > start_ns) {
      ++lane;
    }
    if (lane == track.lane_ends.size()) track.lane_ends.emplace_back();
    track.lane_ends[lane] = start_ns + time_ns;
    events_.push_back(absl::StrFormat(
        R"({"ph":"X","cat":%s,"name":%s,"pid":%d,"tid":%d,"ts":%s,"dur":%s,)"
        R"("args":{%s}})",
        TraceString(category), TraceString(name), track.process,
        track.process * kLanesPerProcess + lane, Microseconds(start_ns),
        Microseconds(time_ns), arguments));
  }

  // Perfetto takes a thread's id to be unique among processes.
  static constexpr size_t kLanesPerProcess = 100000;

  std::map<std::pair<std::string, bool>, Track> tracks_;
  std::vector<std::string> events_;
};

}  // namespace

std::string ProfileTrace(const v1::Profile& profile,
                         std::vector<TimelineTask> tasks) {
  TraceWriter writer;
  for (const v1::Profile::Stage& stage : profile.stages()) {
    writer.AddStage(stage);
  }
  std::ranges::stable_sort(tasks, {}, &TimelineTask::start_ns);
  for (const TimelineTask& task : tasks) writer.AddTask(task);
  return writer.Json();
}

}  // namespace insitu
