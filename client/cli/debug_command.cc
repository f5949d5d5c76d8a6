// insitu debug.
#include <unistd.h>

#include <iostream>
#include <map>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "client/cli/commands.h"
#include "client/cli/debug_text.h"
#include "client/cli/text.h"
#include "client/cpp/rpc/coordinator_client.h"
#include "common/base/byte_order_mark.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "utf8_validity.h"

namespace insitu::cli {
namespace {

constexpr std::string_view kDebugHelp =
    R"(where                     Where the job is paused
values [all]              The live values; or all that it has passed
inspect [VALUE [COLUMN]]  The statistics that the sites release, and public rows
rows [VALUE [COLUMN]]     Ask for the first rows
break FILE:LINE [WHEN]    Add a breakpoint; WHEN is nan, inf or nonfinite
step                      Go to the next result of a source line
continue                  Go to the next breakpoint
finish                    Run to the end, past all breakpoints
abort                     Cancel the job
quit                      Leave it paused
)";

std::string_view TakeWord(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line = absl::StripAsciiWhitespace(line.substr(word.size()));
  return word;
}

// `current` is the value at which the job is paused.
absl::Status ParseInspect(std::string_view rest, uint64_t current,
                          v1::DebugRequest::Inspect& inspect) {
  const std::string_view word = TakeWord(rest);
  if (!word.empty() &&
      !absl::SimpleAtoi(absl::StripPrefix(word, "%"), &current)) {
    return PlanError("`", word, "` is no value's id, such as %3; see `values`");
  }
  inspect.set_value(current);
  inspect.set_column(rest);
  return absl::OkStatus();
}

absl::Status ParseBreak(std::string_view rest,
                        v1::DebugRequest::AddBreakpoint& added) {
  if (rest.empty()) return PlanError("`break` needs FILE:LINE");
  // A file's name may have spaces, but a place ends in a digit.
  const size_t space = rest.find_last_of(" \t");
  if (space != std::string_view::npos && !absl::ascii_isdigit(rest.back())) {
    added.set_when(rest.substr(space + 1));
    rest = absl::StripAsciiWhitespace(rest.substr(0, space));
  }
  added.set_at(rest);
  return absl::OkStatus();
}

absl::StatusOr<v1::DebugRequest> ParseDebugCommand(std::string_view line,
                                                   uint64_t current) {
  if (!utf8_range::IsStructurallyValid(line)) {
    return PlanError("the command is not UTF-8");
  }
  const std::map<std::string_view, v1::DebugRequest::Resume> resumes = {
      {"step", v1::DebugRequest::RESUME_STEP},
      {"continue", v1::DebugRequest::RESUME_CONTINUE},
      {"finish", v1::DebugRequest::RESUME_FINISH},
      {"abort", v1::DebugRequest::RESUME_ABORT}};
  std::string_view rest = line;
  const std::string_view command = TakeWord(rest);
  v1::DebugRequest request;
  if (command == "inspect" || command == "rows") {
    RETURN_IF_ERROR(ParseInspect(rest, current, *request.mutable_inspect()));
    request.mutable_inspect()->set_rows_only(command == "rows");
  } else if (command == "break") {
    RETURN_IF_ERROR(ParseBreak(rest, *request.mutable_add_breakpoint()));
  } else if (command == "values" && (rest.empty() || rest == "all")) {
    request.mutable_list_values()->set_all(rest == "all");
  } else if (resumes.contains(line)) {
    request.set_resume(resumes.at(line));
  } else if (line != "where") {
    return PlanError("`", line, "` is no command; `help` lists them");
  }
  return request;
}

class DebugSession {
 public:
  DebugSession(sdk::internal::CoordinatorClient& coordinator, std::string job,
               bool json)
      : coordinator_(coordinator), job_(std::move(job)), json_(json) {}

  // On a terminal it goes on after a command's error; a script stops there.
  absl::Status Run() {
    const bool is_terminal = isatty(STDIN_FILENO) == 1;
    RETURN_IF_ERROR(Send({}));
    if (is_terminal && is_paused_) {
      std::cerr << "The job ends after " << pause_.limit_ms() / 1000
                << " s without a command. `help` lists them.\n";
    }
    for (std::string text; is_paused_;) {
      if (is_terminal) std::cerr << "(insitu) " << std::flush;
      if (!std::getline(std::cin, text)) break;
      std::string_view line = text;
      ConsumeByteOrderMark(line);
      line = absl::StripAsciiWhitespace(line);
      if (line == "quit") break;
      const absl::Status status = Perform(line);
      if (status.ok()) continue;
      if (!is_terminal || !is_paused_) return status;
      std::cerr << PrintableError(status.message()) << '\n';
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Perform(std::string_view line) {
    if (line.empty() || line.starts_with('#')) return absl::OkStatus();
    if (line == "help") return Print(kDebugHelp);
    ASSIGN_OR_RETURN(v1::DebugRequest request,
                     ParseDebugCommand(line, pause_.value()));
    return Send(std::move(request));
  }

  absl::Status Send(v1::DebugRequest request) {
    request.set_job(job_);
    is_paused_ = false;
    ASSIGN_OR_RETURN(const v1::DebugResponse response,
                     coordinator_.Debug(request));
    is_paused_ = response.has_pause();
    pause_ = response.pause();
    if (response.has_error()) return FromProto(response.error());
    const bool aborts = request.resume() == v1::DebugRequest::RESUME_ABORT;
    if (response.has_job_error() && !aborts) {
      return FromProto(response.job_error());
    }
    if (request.inspect().rows_only() &&
        response.inspection().has_rows_error()) {
      return FromProto(response.inspection().rows_error());
    }
    if (json_) return PrintJson(response);
    if (!is_paused_) {
      return Print(response.has_job_error() ? "The job is cancelled.\n"
                                            : "The job has finished.\n");
    }
    if (request.has_list_values()) return Print(ValuesTable(response));
    if (request.has_add_breakpoint()) return absl::OkStatus();
    if (!request.has_inspect()) return Print(PauseText(pause_));
    ASSIGN_OR_RETURN(const std::string text,
                     InspectionText(response.inspection()));
    return Print(text);
  }

  sdk::internal::CoordinatorClient& coordinator_;
  const std::string job_;
  const bool json_;
  bool is_paused_ = false;
  v1::Pause pause_;
};

}  // namespace

absl::Status Debug(const CommonOptions& common, const std::string& job) {
  if (!utf8_range::IsStructurallyValid(job)) {
    return PlanError("the job's name is not UTF-8");
  }
  ASSIGN_OR_RETURN(const auto coordinator,
                   sdk::internal::CoordinatorClient::Connect(common.coordinator,
                                                             common.connect));
  if (!job.empty()) return DebugSession(*coordinator, job, common.json).Run();
  ASSIGN_OR_RETURN(const auto paused, coordinator->ListPaused());
  return common.json ? PrintJson(paused) : Print(PausedTable(paused));
}

}  // namespace insitu::cli
