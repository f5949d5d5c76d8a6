#include "server/procedures/summaries/quantile_search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "common/base/errors.h"

namespace insitu::procedures {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();
constexpr uint64_t kSignBit = uint64_t{1} << 63;

// Keys are in the order of their numbers, and neighbours differ by one.
uint64_t KeyOf(double number) {
  const auto bits = std::bit_cast<uint64_t>(number);
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

double NumberOfKey(uint64_t key) {
  // Adding zero turns -0 into 0.
  return std::bit_cast<double>((key & kSignBit) != 0 ? key ^ kSignBit : ~key) +
         0.0;
}

// The value with `rank` others before it has a key from `low` to `high`.
struct Bracket {
  int64_t rank = 0;
  uint64_t low = KeyOf(-kEndless);
  uint64_t high = KeyOf(kEndless);
};

// Where the quantile lies among the sorted values, counting from 0.
double PlaceOf(double probability, int64_t count, const std::string& method) {
  const double place = static_cast<double>(count - 1) * probability;
  if (method == "lower") return std::floor(place);
  if (method == "higher") return std::ceil(place);
  if (method == "nearest") return std::nearbyint(place);
  if (method == "midpoint") return (std::floor(place) + std::ceil(place)) / 2;
  return place;
}

// NumPy's arithmetic, except where that would overflow.
double Interpolate(double low, double high, double share) {
  if (low == high) return low;
  const double gap = high - low;
  if (!std::isfinite(gap)) return low * (1 - share) + high * share;
  return share < 0.5 ? low + gap * share : high - gap * (1 - share);
}

class ColumnSearch {
 public:
  ColumnSearch(const std::vector<double>& probabilities,
               const std::string& method, bool is_wanted)
      : probabilities_(&probabilities),
        method_(&method),
        brackets_(is_wanted ? 2 * probabilities.size() : 0) {}

  bool is_done() const {
    return std::ranges::all_of(
        brackets_, [](const Bracket& each) { return each.low == each.high; });
  }

  // Appends `probes` thresholds for each bracket, all in rising order.
  void Ask(int64_t probes, std::vector<double>& thresholds) {
    keys_.clear();
    for (const Bracket& bracket : brackets_) {
      const uint64_t span = bracket.high - bracket.low;
      const uint64_t stride = span / probes + 1;
      for (int64_t i = 1; i < probes; ++i) {
        keys_.push_back(bracket.low + std::min(i * stride - 1, span));
      }
      keys_.push_back(bracket.high);
    }
    std::ranges::sort(keys_);
    for (const uint64_t key : keys_) thresholds.push_back(NumberOfKey(key));
    if (!brackets_.empty()) return;
    thresholds.insert(thresholds.end(), 2 * probabilities_->size() * probes,
                      -kEndless);
  }

  // Takes the counts for the last thresholds. False if they cannot be true.
  bool Narrow(absl::Span<const int64_t> counts) {
    if (brackets_.empty()) return true;
    if (counts.front() < 0 || !std::ranges::is_sorted(counts)) return false;
    // The first round's last threshold is infinite.
    if (places_.empty()) Aim(counts.back());
    for (Bracket& bracket : brackets_) {
      const auto first = static_cast<size_t>(
          std::ranges::upper_bound(counts, bracket.rank) - counts.begin());
      if (first == counts.size() || keys_[first] > bracket.high) return false;
      bracket.high = keys_[first];
      if (first > 0) bracket.low = std::max(bracket.low, keys_[first - 1] + 1);
      if (bracket.low > bracket.high) return false;
    }
    return true;
  }

  ColumnQuantiles Result() const {
    ColumnQuantiles result = {.count = count_};
    result.values.assign(probabilities_->size(),
                         std::numeric_limits<double>::quiet_NaN());
    for (size_t i = 0; i < places_.size(); ++i) {
      result.values[i] = Interpolate(NumberOfKey(brackets_[2 * i].low),
                                     NumberOfKey(brackets_[2 * i + 1].low),
                                     places_[i] - std::floor(places_[i]));
    }
    return result;
  }

 private:
  void Aim(int64_t count) {
    count_ = std::min(count, int64_t{1} << 53);
    if (count == 0) brackets_.clear();
    for (size_t i = 0; 2 * i < brackets_.size(); ++i) {
      const double place = PlaceOf((*probabilities_)[i], count_, *method_);
      places_.push_back(place);
      brackets_[2 * i].rank = static_cast<int64_t>(std::floor(place));
      brackets_[2 * i + 1].rank = static_cast<int64_t>(std::ceil(place));
    }
  }

  const std::vector<double>* probabilities_;
  const std::string* method_;
  // For each probability, the values just below and above its place.
  std::vector<Bracket> brackets_;
  std::vector<double> places_;
  std::vector<uint64_t> keys_;
  int64_t count_ = 0;
};

std::string ThresholdsName(size_t matrix) {
  return absl::StrCat("thresholds_", matrix);
}

}  // namespace

absl::StatusOr<QuantileSearch> QuantileSearch::Declare(
    ProcedureCall& call, const std::vector<Lazy>& matrices, int64_t width,
    std::vector<double> probabilities, std::string method) {
  const int64_t quantiles =
      std::ssize(matrices) * width * std::ssize(probabilities);
  if (quantiles < 1 || quantiles > kMaxQuantiles) {
    return PlanError("finds from 1 to ", kMaxQuantiles,
                     " quantiles in one call, and not ", quantiles);
  }
  // Many quantiles take more rounds, rather than larger messages.
  constexpr int64_t kThresholdsPerRound = 1 << 19;
  QuantileSearch search;
  search.width_ = width;
  search.probes_ = std::min<int64_t>(
      256, std::bit_floor<uint64_t>(kThresholdsPerRound / (2 * quantiles)));
  std::vector<Lazy> counts;
  for (const Lazy& matrix : matrices) {
    const Lazy thresholds = matrix.recording->Parameter(
        ThresholdsName(counts.size()),
        {width, 2 * std::ssize(probabilities) * search.probes_});
    counts.push_back(Call("quantile.count", {matrix, thresholds}));
  }
  search.step_ = call.Declare("quantiles", counts);
  search.probabilities_ = std::move(probabilities);
  search.method_ = std::move(method);
  return search;
}

absl::StatusOr<std::vector<ColumnQuantiles>> QuantileSearch::Run(
    ProcedureCall& call, const std::vector<bool>& wanted) const {
  std::vector<ColumnSearch> columns;
  columns.reserve(wanted.size());
  for (const bool is_wanted : wanted) {
    columns.emplace_back(probabilities_, method_, is_wanted);
  }
  const int64_t length = 2 * std::ssize(probabilities_) * probes_;
  const int bits_per_round = std::countr_zero<uint64_t>(probes_);
  call.ExpectRuns((64 + bits_per_round - 1) / bits_per_round);
  while (!std::ranges::all_of(columns, &ColumnSearch::is_done)) {
    std::map<std::string, Tensor> parameters;
    for (size_t matrix = 0; matrix < columns.size() / width_; ++matrix) {
      std::vector<double> thresholds;
      for (int64_t i = 0; i < width_; ++i) {
        columns[matrix * width_ + i].Ask(probes_, thresholds);
      }
      parameters[ThresholdsName(matrix)] =
          Tensor::Of<double>({width_, length}, thresholds);
    }
    ASSIGN_OR_RETURN(const StepResult result, call.Run(step_, parameters));
    for (int64_t i = 0; i < std::ssize(columns); ++i) {
      const Tensor& counts = result.tensor(static_cast<int>(i / width_));
      if (columns[i].Narrow(counts.elements<int64_t>().subspan(
              i % width_ * length, length))) {
        continue;
      }
      return DataError(
          "the sites' counts contradict those of an earlier round; a column of "
          "random numbers needs a seed");
    }
  }
  std::vector<ColumnQuantiles> results;
  results.reserve(columns.size());
  for (const ColumnSearch& column : columns) results.push_back(column.Result());
  return results;
}

}  // namespace insitu::procedures
