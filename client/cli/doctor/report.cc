#include "client/cli/doctor/report.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/text.h"

namespace insitu::cli::doctor {

void Report::Pass(std::string_view step, std::string detail) {
  findings_.push_back(
      {subject_, std::string(step), "ok", {.detail = std::move(detail)}});
}

void Report::Note(std::string_view step, std::string detail) {
  findings_.push_back(
      {subject_, std::string(step), "note", {.detail = std::move(detail)}});
}

bool Report::Fail(std::string_view step, Problem problem) {
  status_.Update(absl::UnavailableError(problem.detail));
  findings_.push_back(
      {subject_, std::string(step), "failed", std::move(problem)});

  return false;
}

std::string Report::Text() const {
  std::string text;
  std::string_view subject;
  for (const Finding& each : findings_) {
    if (each.subject != subject) {
      subject = each.subject;
      absl::StrAppend(&text, Printable(subject), "\n");
    }
    absl::StrAppendFormat(&text, "  %-6s  %-11s  %s\n", each.result, each.step,
                          Printable(each.what.detail));
    if (each.what.remedy.empty()) continue;
    absl::StrAppendFormat(&text, "%23s%s\n", "", Printable(each.what.remedy));
  }
  return status_.ok() ? text + "All is well.\n" : text;
}

std::string Report::Json() const {
  const auto write = [](std::string* out, const Finding& each) {
    absl::StrAppendFormat(
        out,
        R"({"subject": %s, "step": %s, "result": %s, "cause": %s, )"
        R"("detail": %s, "remedy": %s})",
        JsonString(each.subject), JsonString(each.step),
        JsonString(each.result), JsonString(each.what.cause),
        JsonString(each.what.detail), JsonString(each.what.remedy));
  };
  return absl::StrFormat("{\"ok\": %v, \"checks\": [\n%s\n]}\n", status_.ok(),
                         absl::StrJoin(findings_, ",\n", write));
}

}  // namespace insitu::cli::doctor
