#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "server/coordinator/pass_planner.h"
#include "server/coordinator/profile/profile_views.h"
#include "server/coordinator/profile/wording.h"

namespace insitu {
namespace {

using TextRows = std::vector<Strings>;

size_t CharacterCount(const std::string& text) {
  return std::ranges::count_if(text,
                               [](char byte) { return (byte & 0xC0) != 0x80; });
}

// The first `names` columns go to the left, and the figures to the right.
std::string LinedUp(const TextRows& rows, size_t names) {
  std::vector<size_t> widths(rows[0].size());
  for (const Strings& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], CharacterCount(row[i]));
    }
  }
  std::string text;
  for (const Strings& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - CharacterCount(row[i]), ' ');
      absl::StrAppend(&text, "  ", i < names ? row[i] + gap : gap + row[i]);
    }
    text += "\n";
  }
  return text;
}

std::string BytesCell(int64_t bytes) {
  return SizeText(static_cast<double>(bytes));
}

template <typename Entry>
std::string RowsCell(const Entry& entry) {
  return entry.has_rows() ? absl::StrCat(entry.rows()) : "-";
}

template <typename Entry>
Strings WithFigures(Strings row, const Entry& entry, bool is_coarse) {
  row.push_back(entry.has_time_ns() ? TimeText(entry.time_ns(), is_coarse)
                                    : "-");
  row.push_back(RowsCell(entry));
  row.push_back(entry.has_bytes() ? BytesCell(entry.bytes()) : "-");
  return row;
}

}  // namespace

std::string ProfileText(const v1::Profile& profile) {
  TextRows stages = {
      {"STAGE", "KIND", "PLACE", "START", "TIME", "ROWS", "SENT", "RECEIVED"}};
  TextRows steps = {{"STAGE", "PLACE", "TYPE", "INSTRUCTION", "LINE", "TIME",
                     "ROWS", "BYTES"}};
  std::set<std::string> coarse_places;
  bool is_guarded = false;
  for (const v1::Profile::Stage& stage : profile.stages()) {
    const std::string number = absl::StrCat(stage.number());
    const std::string place = PlaceText(stage.place());
    const bool is_remote = !stage.place().empty();
    const bool is_coarse = stage.detail() == v1::PROFILE_DETAIL_COARSE;
    if (is_coarse) coarse_places.insert(stage.place());
    is_guarded |=
        stage.kind() == "site" && stage.detail() != v1::PROFILE_DETAIL_EXACT;
    stages.push_back({number, stage.kind(), place, TimeText(stage.start_ns()),
                      TimeText(stage.time_ns()), RowsCell(stage),
                      is_remote ? BytesCell(stage.bytes_sent()) : "-",
                      is_remote ? BytesCell(stage.bytes_received()) : "-"});
    for (const v1::Profile::Step& step : stage.steps()) {
      steps.push_back(WithFigures(
          {number, place, std::string(v1::InstructionType_Name(step.type())),
           absl::StrCat("%", step.id(), " = ", step.op()),
           ShortLine(step.line())},
          step, is_coarse));
    }
  }
  TextRows lines = {{"LINE", "PLACE", "TIME", "ROWS", "BYTES"}};
  for (const v1::Profile::Line& line : profile.lines()) {
    lines.push_back(
        WithFigures({ShortLine(line.line()), PlaceText(line.place())}, line,
                    coarse_places.contains(line.place())));
  }
  std::string text =
      absl::StrCat("Ran in ", TimeText(profile.time_ns()), "\n\nBy stage:\n",
                   LinedUp(stages, 3), "\nBy source line, the slowest first:\n",
                   LinedUp(lines, 2), "\nBy instruction:\n", LinedUp(steps, 5));
  if (is_guarded) {
    text += "\nAt a site, - is a figure that it did not release.\n";
  }
  if (!coarse_places.empty()) {
    text +=
        "A site whose data is not public rounds each instruction's time down "
        "to 0, 1, 2, 4, 8... ms.\n";
  }
  if (profile.truncated()) {
    text += "\nThe job was too large for all of it to be listed.\n";
  }
  return text;
}

}  // namespace insitu
