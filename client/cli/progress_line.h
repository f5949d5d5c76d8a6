#ifndef CLIENT_CLI_PROGRESS_LINE_H_
#define CLIENT_CLI_PROGRESS_LINE_H_

#include <unistd.h>

#include <functional>
#include <iostream>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "client/cli/text.h"
#include "insitu/op.h"

namespace insitu::cli {

inline std::string ProgressText(const sdk::Progress& progress) {
  return absl::StrCat(progress.step, " (step ", progress.done + 1,
                      progress.most > progress.done
                          ? absl::StrCat(" of at most ", progress.most)
                          : "",
                      ")");
}

// One line on a terminal, which each step writes over.
class ProgressLine {
 public:
  ~ProgressLine() {
    if (is_shown_) std::cerr << kClear;
  }

  // Null unless standard error is a terminal.
  std::function<void(const sdk::Progress&)> Listener() {
    if (isatty(STDERR_FILENO) == 0) return nullptr;
    return [this](const sdk::Progress& progress) {
      is_shown_ = true;
      std::cerr << kClear << Printable(ProgressText(progress));
    };
  }

 private:
  static constexpr std::string_view kClear = "\r\x1b[K";

  bool is_shown_ = false;
};

}  // namespace insitu::cli

#endif  // CLIENT_CLI_PROGRESS_LINE_H_
