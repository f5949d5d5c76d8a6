// The forms that flags' values take, such as lists and NAME=FILE. A bad one
// throws CLI11's error.
#ifndef CLIENT_CLI_FLAG_FORMS_H_
#define CLIENT_CLI_FLAG_FORMS_H_

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "client/cli/commands.h"

namespace insitu::cli {

// Takes `text` up to its first `separator`, which a backslash makes ordinary.
inline std::string TakeUntil(char separator, std::string_view& text) {
  std::string taken;
  while (!text.empty()) {
    char next = text.front();
    text.remove_prefix(1);
    if (next == separator) break;
    if (next == '\\' && !text.empty()) {
      next = text.front();
      text.remove_prefix(1);
    }
    taken += next;
  }
  return taken;
}

inline std::vector<std::string> SplitList(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) items.push_back(TakeUntil(',', text));
  return items;
}

inline void RequireForm(bool holds, const std::string& word, const char* form) {
  if (!holds) throw CLI::ValidationError("`" + word + "` is not " + form);
}

// An unset shell variable must not pass for a flag that was left out.
inline std::string NotEmpty(const std::string& word) {
  return word.empty() ? "it is empty" : "";
}

inline FileBinding ParseFileBinding(const std::string& word) {
  std::string_view rest = word;
  FileBinding binding = {TakeUntil('=', rest), std::string(rest)};
  RequireForm(!binding.name.empty() && !rest.empty(), word, "NAME=FILE.npy");
  return binding;
}

inline DatasetBinding ParseDatasetBinding(const std::string& word) {
  std::string_view rest = word;
  DatasetBinding binding = {TakeUntil('=', rest), TakeUntil(':', rest),
                            SplitList(rest)};
  RequireForm(!binding.name.empty() && !binding.dataset.empty() &&
                  !(binding.columns.empty() && word.ends_with(':')),
              word, "NAME=DATASET or NAME=DATASET:COLUMN,...");
  return binding;
}

inline SiteFile ParseSiteFile(const std::string& word) {
  std::string_view rest = word;
  SiteFile file = {TakeUntil(':', rest), TakeUntil('=', rest),
                   std::string(rest)};
  // A path alone is a mistake, not the name of a site without data.
  const bool is_bare = word.find_first_of(":=/.") == std::string::npos;
  RequireForm(!file.site.empty() &&
                  (is_bare || (!file.dataset.empty() && !rest.empty())),
              word, "SITE:DATASET=FILE, or a SITE alone");
  return file;
}

inline Setting ParseSetting(const std::string& word) {
  std::string_view rest = word;
  Setting setting = {TakeUntil('=', rest), std::string(rest)};
  RequireForm(!setting.key.empty() && !rest.empty(), word, "KEY=VALUE");
  return setting;
}

// An option or a positional that may repeat, and gives `parse` each word.
template <typename T>
CLI::Option* AddRepeated(CLI::App& command, const std::string& name,
                         const std::string& form, const std::string& purpose,
                         T (*parse)(const std::string&), std::vector<T>& out) {
  return command
      .add_option_function<std::vector<std::string>>(
          name,
          [parse, &out](const std::vector<std::string>& words) {
            for (const std::string& word : words) out.push_back(parse(word));
          },
          purpose)
      ->type_name(form)
      ->allow_extra_args(!name.starts_with('-'));
}

// An option that may repeat, each time with a list.
inline void AddList(CLI::App& command, const std::string& name,
                    const std::string& item, const std::string& purpose,
                    std::vector<std::string>& out) {
  auto add = [name, &out](const std::vector<std::string>& words) {
    for (const std::string& word : words) {
      // An unset shell variable must not stand for "all".
      if (word.empty()) throw CLI::ValidationError(name + " is empty");
      for (std::string& each : SplitList(word)) out.push_back(std::move(each));
    }
  };
  command.add_option_function<std::vector<std::string>>(name, add, purpose)
      ->type_name(item + ",...")
      ->allow_extra_args(false);
}

inline void AddTimeout(CLI::App& command, std::optional<double>& out) {
  command
      .add_option_function<double>(
          "--timeout",
          [&out](double seconds) {
            if (std::isnan(seconds) || seconds <= 0) {
              throw CLI::ValidationError("--timeout must be above 0");
            }
            out = seconds;
          },
          "Give up after this long")
      ->type_name("SECONDS");
}

}  // namespace insitu::cli

#endif  // CLIENT_CLI_FLAG_FORMS_H_
