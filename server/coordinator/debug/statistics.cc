#include "server/coordinator/debug/statistics.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/errors.h"
#include "common/ops/op_def.h"
#include "common/program/diagnostics.h"

namespace insitu {
namespace {

// Statistics that a site releases or refuses together.
struct Question {
  std::vector<std::pair<std::string, procedures::Lazy>> statistics;
  // The elements that it counts, which no other question counts.
  std::optional<procedures::Lazy> kind;
};
using Questions = std::vector<Question>;
// By the statistic's name.
using Answers = std::map<std::string, absl::StatusOr<double>>;

procedures::Lazy AsFloat64(procedures::Lazy x) {
  return procedures::Call("astype", {x}, {{"dtype", DType::kFloat64}});
}

bool MayHaveExtremes(const Prober::Described& value) {
  return !value.is_masked &&
         std::ranges::all_of(value.policies, [](const v1::Policy& policy) {
           return policy.mode() == "public" ||
                  std::ranges::count(policy.allow(), kExtremesPermission) > 0;
         });
}

Questions QuestionsOn(procedures::Lazy given, const Prober::Described& value,
                      v1::Inspection& inspection) {
  using procedures::Call;
  using procedures::Lazy;
  if (value.is_table) {
    if (value.value.placement() == "coordinator") return {};
    return {{.statistics = {{"count", Call("table.count", {given})}}}};
  }
  if (value.type.rank() == 0) return {};
  Questions questions = {{.statistics = {{"count", Call("size", {given})}}}};
  auto count = [&](const char* name, Lazy kind) {
    questions.push_back({{{name, Call("count_nonzero", {kind})}}, kind});
  };
  if (value.is_time || value.type.dtype == DType::kString) {
    count("nan", Call("isnan", {given}));
    return questions;
  }
  const Lazy x = AsFloat64(given);
  const Lazy zero = procedures::WeakScalar(x, 0);
  const Lazy nan =
      procedures::WeakScalar(x, std::numeric_limits<double>::quiet_NaN());
  const Lazy finite = Call("where", {Call("isfinite", {x}), x, nan});
  count("nan", Call("isnan", {x}));
  count("inf", Call("isinf", {x}));
  count("negative", Call("less", {finite, zero}));
  count("zero", Call("equal", {x, zero}));
  questions.push_back({.statistics = {{"mean", Call("nanmean", {finite})},
                                      {"std", Call("nanstd", {finite})}}});
  if (MayHaveExtremes(value)) {
    questions.push_back({.statistics = {{"min", Call("nanmin", {finite})},
                                        {"max", Call("nanmax", {finite})}}});
  } else if (!value.is_masked) {
    inspection.add_notes(
        "min and max need the permission `extremes` at every site");
  }
  return questions;
}

// Puts questions to one site, or with no name to all.
class Interview {
 public:
  Interview(Prober& prober, const StepRecording& recording, std::string site)
      : prober_(prober), recording_(recording), site_(std::move(site)) {}

  // All at once if it can: one pass, and one stage for an operator to approve.
  absl::StatusOr<Answers> Run(const Questions& questions, bool may_split) && {
    if (questions.empty()) return Answers();
    absl::Status outcome = Ask(questions);
    if (!outcome.ok() && !IsAboutOneQuestion(outcome)) return outcome;
    const bool fails_each = absl::IsPermissionDenied(outcome) &&
                            DetailOf(outcome).rule != kMinCellRule;
    if (!outcome.ok() && !fails_each && may_split && questions.size() > 1) {
      for (const Question& question : questions) {
        absl::Status one = Ask({question});
        if (!one.ok() && !IsAboutOneQuestion(one)) return one;
      }
    }
    return std::move(answers_);
  }

 private:
  // Notes the answers, or the error in their place.
  absl::Status Ask(const Questions& questions) {
    using procedures::Call;
    std::vector<procedures::Lazy> outputs;
    Strings names;
    std::optional<procedures::Lazy> counted = counted_;
    for (const Question& question : questions) {
      for (const auto& [name, statistic] : question.statistics) {
        names.push_back(name);
        outputs.push_back(AsFloat64(statistic));
      }
      if (!question.kind) continue;
      counted = counted ? Call("logical_or", {*counted, *question.kind})
                        : *question.kind;
    }
    // Not shown, but a reader can work it out, so it must pass too.
    if (counted) {
      outputs.push_back(
          Call("count_nonzero", {Call("logical_not", {*counted})}));
    }
    const auto values = prober_.Run(recording_, outputs, site_);
    for (size_t i = 0; i < names.size(); ++i) {
      answers_[names[i]] = values.ok()
                               ? absl::StatusOr<double>(
                                     *(*values)[i].As<Tensor>()->data<double>())
                               : values.status();
    }
    if (values.ok()) counted_ = counted;
    return values.status();
  }

  Prober& prober_;
  const StepRecording& recording_;
  const std::string site_;
  // The elements that the answers so far have counted.
  std::optional<procedures::Lazy> counted_;
  Answers answers_;
};

void AddAnswers(const Questions& questions, const Answers& answers,
                const std::string& site, v1::Inspection& inspection) {
  for (const Question& question : questions) {
    for (const auto& [name, unused] : question.statistics) {
      v1::Inspection::Statistic& statistic = *inspection.add_statistics();
      statistic.set_name(name);
      statistic.set_site(site);
      const absl::StatusOr<double>& answer = answers.at(name);
      if (answer.ok()) {
        statistic.set_number(*answer);
      } else {
        *statistic.mutable_error() = ToProto(answer.status());
      }
    }
  }
}

}  // namespace

absl::Status AddStatistics(Prober& prober, StepRecording& recording,
                           const Prober::Described& value,
                           v1::Inspection& inspection) {
  const Questions questions =
      QuestionsOn({&recording, value.value.id()}, value, inspection);
  // A local value is released whole or not at all.
  const bool may_split = value.value.placement() != "coordinator";
  std::map<std::string, Answers> by_site;
  if (value.is_masked) {
    inspection.add_notes(
        "secure aggregation hides each site's part, and min and max");
  } else if (value.value.sites_size() > 1) {
    for (const std::string& site : value.value.sites()) {
      ASSIGN_OR_RETURN(
          by_site[site],
          Interview(prober, recording, site).Run(questions, may_split));
    }
  }
  // A total, less the other sites' parts, would give what one has refused.
  Answers refused;
  for (const auto& [site, answers] : by_site) {
    for (const auto& answer : answers) {
      if (absl::IsPermissionDenied(answer.second.status()))
        refused.insert(answer);
    }
  }
  Questions open = questions;
  std::erase_if(open, [&](const Question& question) {
    return refused.contains(question.statistics[0].first);
  });
  ASSIGN_OR_RETURN(Answers total,
                   Interview(prober, recording, "").Run(open, may_split));
  total.merge(refused);
  AddAnswers(questions, total, "", inspection);
  for (const auto& [site, answers] : by_site) {
    AddAnswers(questions, answers, site, inspection);
  }
  return absl::OkStatus();
}

}  // namespace insitu
