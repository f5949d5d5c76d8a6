#ifndef CLIENT_CLI_DOCTOR_REPORT_H_
#define CLIENT_CLI_DOCTOR_REPORT_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace insitu::cli::doctor {

struct Problem {
  std::string cause;  // A word for scripts; docs/certificates.md lists them.
  std::string detail;
  std::string remedy;
};

// What the doctor has found, step by step.
class Report {
 public:
  // What the following steps are about.
  void Begin(std::string subject) { subject_ = std::move(subject); }

  void Pass(std::string_view step, std::string detail);
  // Worth knowing, but no fault.
  void Note(std::string_view step, std::string detail);
  // Returns false, so that a check can end with it.
  bool Fail(std::string_view step, Problem problem);

  // Of the first failure, if there was one.
  const absl::Status& status() const { return status_; }
  std::string Text() const;
  std::string Json() const;

 private:
  struct Finding {
    std::string subject;
    std::string step;
    std::string result;
    Problem what;
  };

  std::string subject_;
  std::vector<Finding> findings_;
  absl::Status status_;
};

}  // namespace insitu::cli::doctor

#endif  // CLIENT_CLI_DOCTOR_REPORT_H_
