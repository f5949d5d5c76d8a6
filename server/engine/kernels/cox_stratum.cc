// With d events at one time, Efron's rule makes d draws, of which the k-th
// leaves k/d of each tied row's weight out of the risk set. Summed over all
// draws, a row's shares of the risk sets are its expected events e, and
//
//   score = X'(event - e),   information = X' diag(e) X - M'M,
//
// where M has each draw's weighted mean of X. Weights are kept relative to the
// heaviest row at risk, so no eta overflows or empties a risk set.
#include "server/engine/kernels/cox_stratum.h"

#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "common/base/errors.h"
#include "common/types/tensor.h"

namespace insitu {
namespace {

// Adds or subtracts the outer products of rows, in a matrix's upper triangle.
class OuterProducts {
 public:
  OuterProducts(int64_t columns, double sign, double* matrix,
                const StopToken* stop)
      : columns_(static_cast<blasint>(columns)),
        sign_(sign),
        matrix_(matrix),
        stop_(stop),
        panel_(kPanelRows * columns) {}

  // Fill this, and then call Add.
  double* next() { return panel_.data() + filled_ * columns_; }
  absl::Status Add() {
    return ++filled_ < kPanelRows ? absl::OkStatus() : Flush();
  }
  absl::Status Flush() {
    cblas_dsyrk(CblasRowMajor, CblasUpper, CblasTrans, columns_,
                std::exchange(filled_, 0), sign_, panel_.data(), columns_, 1,
                matrix_, columns_);
    return stop_ == nullptr ? absl::OkStatus() : stop_->Check();
  }

 private:
  static constexpr blasint kPanelRows = 256;

  const blasint columns_;
  const double sign_;
  double* const matrix_;
  const StopToken* const stop_;
  std::vector<double> panel_;
  blasint filled_ = 0;
};

class CoxStratum {
 public:
  // A tensor holds these, so that they count against the memory's limit.
  struct Entry {
    double time;
    int64_t row;
    double expected;
    // Of the row's time: the largest eta at risk, and on that scale the sum
    // over the draws of 1 / the risk set's weight.
    double top;
    double hazard;
  };
  using Entries = absl::Span<Entry>;

  // `room` has an entry for each row.
  CoxStratum(const CoxRows& rows, Entries room)
      : rows_(rows), columns_(rows.columns) {
    double first_event = std::numeric_limits<double>::infinity();
    for (size_t i = 0; i < room.size(); ++i) {
      if (rows.event[i] == 0) continue;
      ++events_;
      first_event = std::min(first_event, rows.time[i]);
    }
    size_t count = 0;
    for (int64_t i = 0; i < std::ssize(room); ++i) {
      if (rows.time[i] >= first_event) room[count++] = {rows.time[i], i};
    }
    entries_ = room.first(count);
    std::ranges::sort(entries_, [](const Entry& a, const Entry& b) {
      return a.time != b.time ? a.time > b.time : a.row < b.row;
    });
  }

  absl::StatusOr<CoxSupport> Sum(const CoxSums& sums, const StopToken* stop) {
    if (events_ == 0) return CoxSupport();
    *sums.log_likelihood = WeighRiskSets();
    AddUpHazards();
    RETURN_IF_ERROR(AddDerivatives(sums, stop));
    return CoxSupport{events_, std::ssize(entries_), CountDiffering(),
                      Residuals()};
  }

 private:
  const double* X(const Entry& entry) const {
    return rows_.x.data() + entry.row * columns_;
  }
  double Event(const Entry& entry) const { return rows_.event[entry.row]; }
  double Weight(const Entry& entry) const {
    return std::exp(rows_.eta[entry.row] - entry.top);
  }

  // Removes the entries that share the first one's time, and returns them.
  static Entries TakeTied(Entries& left) {
    size_t count = 1;
    while (count < left.size() && left[count].time == left[0].time) ++count;
    const Entries tied = left.first(count);
    left.remove_prefix(count);
    return tied;
  }

  // The weight at risk, on the scale of `top`, from the latest time backwards.
  struct RiskSet {
    double top = -std::numeric_limits<double>::infinity();
    double others = 0;
    // The weight and the number of the present time's events.
    double dying = 0;
    int64_t deaths = 0;

    // Moves to an earlier time. Returns what older weights are multiplied by.
    double Rescale(double new_top) {
      const double factor = std::exp(top - new_top);
      *this = {new_top, (others + dying) * factor};
      return factor;
    }
    void Add(double weight, bool dies) {
      (dies ? dying : others) += weight;
      deaths += dies ? 1 : 0;
    }
    double ShareLeft(int64_t draw) const {
      return static_cast<double>(deaths - draw) / static_cast<double>(deaths);
    }
    double Total(int64_t draw) const {
      return others + ShareLeft(draw) * dying;
    }
  };

  // Returns the log likelihood. Sets `expected` to that of the row's own time.
  double WeighRiskSets() {
    double log_likelihood = 0;
    RiskSet risk;
    for (Entries left = entries_; !left.empty();) {
      const Entries tied = TakeTied(left);
      double top = risk.top;
      for (const Entry& entry : tied) top = std::max(top, rows_.eta[entry.row]);
      risk.Rescale(top);
      for (Entry& entry : tied) {
        entry.top = top;
        risk.Add(Weight(entry), Event(entry) != 0);
        if (Event(entry) != 0) log_likelihood += rows_.eta[entry.row] - top;
      }
      double hazard = 0;
      double hazard_if_dying = 0;
      for (int64_t draw = 0; draw < risk.deaths; ++draw) {
        const double total = risk.Total(draw);
        log_likelihood -= std::log(total);
        hazard += 1 / total;
        hazard_if_dying += risk.ShareLeft(draw) / total;
      }
      for (Entry& entry : tied) {
        entry.hazard = hazard;
        entry.expected = Event(entry) != 0 ? hazard_if_dying : hazard;
      }
    }
    return log_likelihood;
  }

  // Adds the hazard of all earlier times to `expected`, and weighs it.
  void AddUpHazards() {
    double earlier = 0;
    const Entry* previous = &entries_.back();
    for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
      if (entry->time != previous->time) {
        earlier =
            (earlier + previous->hazard) * std::exp(entry->top - previous->top);
      }
      entry->expected = (entry->expected + earlier) * Weight(*entry);
      previous = &*entry;
    }
  }

  // The mean by expected events, about which the information loses the fewest
  // digits. For a constant column it is exact.
  std::vector<double> Centre() const {
    const double* origin =
        X(*std::ranges::max_element(entries_, {}, &Entry::expected));
    std::vector<double> centre(columns_);
    for (const Entry& entry : entries_) {
      const double* x = X(entry);
      for (int64_t j = 0; j < columns_; ++j) {
        centre[j] += entry.expected * (x[j] - origin[j]);
      }
    }
    for (int64_t j = 0; j < columns_; ++j) {
      centre[j] = origin[j] + centre[j] / static_cast<double>(events_);
    }
    return centre;
  }

  absl::Status AddDerivatives(const CoxSums& sums,
                              const StopToken* stop) const {
    const std::vector<double> centre = Centre();
    OuterProducts squares(columns_, 1, sums.information, stop);
    OuterProducts means(columns_, -1, sums.information, stop);
    RiskSet risk;
    // The weighted sums of x that go with the risk set's two weights.
    std::vector<double> others(columns_);
    std::vector<double> dying(columns_);
    for (Entries left = entries_; !left.empty();) {
      const Entries tied = TakeTied(left);
      const double factor = risk.Rescale(tied[0].top);
      for (int64_t j = 0; j < columns_; ++j) {
        others[j] = (others[j] + std::exchange(dying[j], 0)) * factor;
      }
      for (const Entry& entry : tied) {
        const double weight = Weight(entry);
        const double residual = Event(entry) - entry.expected;
        const double root = std::sqrt(entry.expected);
        risk.Add(weight, Event(entry) != 0);
        double* weighted = Event(entry) != 0 ? dying.data() : others.data();
        double* scaled = squares.next();
        const double* x = X(entry);
        for (int64_t j = 0; j < columns_; ++j) {
          const double centred = x[j] - centre[j];
          weighted[j] += weight * centred;
          sums.score[j] += residual * centred;
          scaled[j] = root * centred;
        }
        RETURN_IF_ERROR(squares.Add());
      }
      for (int64_t draw = 0; draw < risk.deaths; ++draw) {
        const double share = risk.ShareLeft(draw);
        const double inverse = 1 / risk.Total(draw);
        double* mean = means.next();
        for (int64_t j = 0; j < columns_; ++j) {
          mean[j] = (others[j] + share * dying[j]) * inverse;
        }
        RETURN_IF_ERROR(means.Add());
      }
    }
    RETURN_IF_ERROR(squares.Flush());
    RETURN_IF_ERROR(means.Flush());
    for (int64_t i = 0; i < columns_; ++i) {
      for (int64_t j = 0; j < i; ++j) {
        sums.information[i * columns_ + j] = sums.information[j * columns_ + i];
      }
    }
    return absl::OkStatus();
  }

  // A row at risk whose weight has underflowed adds nothing, unless it dies.
  bool EntersSums(const Entry& entry) const {
    return Event(entry) != 0 || entry.expected != 0;
  }

  // Boyer and Moore's vote finds the value that most rows share, if one does.
  std::vector<int64_t> CountDiffering() const {
    std::vector<double> common(columns_);
    std::vector<int64_t> counts(columns_);
    for (const Entry& entry : entries_) {
      if (!EntersSums(entry)) continue;
      const double* x = X(entry);
      for (int64_t j = 0; j < columns_; ++j) {
        common[j] = counts[j] == 0 ? x[j] : common[j];
        counts[j] += x[j] == common[j] ? 1 : -1;
      }
    }
    std::ranges::fill(counts, 0);
    for (const Entry& entry : entries_) {
      if (!EntersSums(entry)) continue;
      const double* x = X(entry);
      for (int64_t j = 0; j < columns_; ++j) {
        counts[j] += x[j] != common[j] ? 1 : 0;
      }
    }
    return counts;
  }

  std::vector<double> Residuals() const {
    std::vector<double> residuals;
    residuals.reserve(entries_.size());
    for (const Entry& entry : entries_) {
      residuals.push_back(Event(entry) - entry.expected);
    }
    return residuals;
  }

  const CoxRows& rows_;
  const int64_t columns_;
  int64_t events_ = 0;
  Entries entries_;  // Those at risk of an event, the latest first.
};

}  // namespace

double CoxSupport::ShareOfLargest(int64_t rows) const {
  double scale = 0;
  for (const double r : residuals) scale = std::max(scale, std::abs(r));
  if (scale == 0) return 1;
  auto square = [scale](double r) { return (r / scale) * (r / scale); };
  std::vector<double> largest(std::min(rows, std::ssize(residuals)));
  std::ranges::partial_sort_copy(residuals, largest, std::greater(), square,
                                 square);
  auto sum = [&](const std::vector<double>& part) {
    double total = 0;
    for (const double r : part) total += square(r);
    return total;
  };
  return sum(largest) / sum(residuals);
}

absl::StatusOr<CoxSupport> SumCoxStratum(const CoxRows& rows,
                                         const CoxSums& sums,
                                         const StopToken* stop) {
  using Entry = CoxStratum::Entry;
  ASSIGN_OR_RETURN(
      Tensor room,
      Tensor::Allocate(DType::kFloat64, {std::ssize(rows.time),
                                         sizeof(Entry) / sizeof(double)}));
  return CoxStratum(rows, {room.mutable_data<Entry>(), rows.time.size()})
      .Sum(sums, stop);
}

}  // namespace insitu
