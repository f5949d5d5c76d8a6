// Sums and moments by key, with the bookkeeping that lets a site withhold small
// cells and the pooled result say so.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "common/base/errors.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/cell_state.h"

namespace insitu {
namespace {

using Element = std::variant<int64_t, double, std::string>;
using Key = std::vector<Element>;

Element ElementAt(const Tensor& vector, int64_t row) {
  const int64_t offset = row * vector.strides()[0];
  if (vector.dtype() == DType::kInt64) return vector.data<int64_t>()[offset];
  if (vector.dtype() == DType::kString) {
    return vector.data<std::string>()[offset];
  }
  // Adding zero turns -0.0 into 0.0, so that the two make one key.
  return vector.data<double>()[offset] + 0.0;
}

void Store(Tensor& vector, int64_t row, const Element& element) {
  std::visit(
      [&]<typename T>(const T& held) { vector.mutable_data<T>()[row] = held; },
      element);
}

struct Addend {
  // Only the one that matches the column's type is used.
  int64_t integer = 0;
  double real = 0;
  int64_t nonzero_rows = 0;
  RunningMoments moments;  // Only for `group_moments`.

  void Add(const Tensor& vector, int64_t row, int64_t rows_behind_it) {
    const int64_t offset = row * vector.strides()[0];
    if (vector.dtype() == DType::kInt64) {
      integer += vector.data<int64_t>()[offset];
    } else {
      real += vector.data<double>()[offset];
    }
    nonzero_rows += rows_behind_it;
  }
};

struct Cell {
  std::vector<Addend> addends;
  int64_t rows = 0;
  // The part of GroupSum::slack_ that is from sites that did list this key.
  int64_t slack_accounted = 0;
  bool sum_withheld = false;
};

// State, by rising key so that it says nothing of the order of rows: the keys,
// the sums, each sum's non-zero rows, with moments the counts, the means and
// the squared deviations, then rows, slack_accounted and sum_withheld; last,
// the scalar slack.
class GroupSum : public Combiner {
 public:
  GroupSum(const OpCall& call, bool has_moments)
      : key_count_(call.attributes.Get<int64_t>("key_count")),
        addend_count_(call.inputs.size() - key_count_),
        has_moments_(has_moments) {
    for (const TensorType& input : call.inputs) dtypes_.push_back(input.dtype);
    dtypes_.insert(dtypes_.end(), addend_count_, DType::kInt64);
    if (has_moments_) {
      dtypes_.insert(dtypes_.end(), 3 * addend_count_, DType::kFloat64);
    }
    dtypes_.insert(dtypes_.end(), 2, DType::kInt64);
    dtypes_.push_back(DType::kBool);
  }

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    for (int64_t row = 0; row < inputs[0].dim(0); ++row) {
      ASSIGN_OR_RETURN(Cell* const cell, CellAt(inputs, row));
      if (cell == nullptr) continue;
      ++cell->rows;
      for (size_t i = 0; i < addend_count_; ++i) {
        const Tensor& column = inputs[key_count_ + i];
        const Element x = ElementAt(column, row);
        if (has_moments_) {
          const double value = std::get<double>(x);
          if (std::isnan(value)) continue;
          cell->addends[i].moments.Merge({.count = 1, .mean = value});
        }
        const bool is_zero = x == Element(0.0) || x == Element(int64_t{0});
        cell->addends[i].Add(column, row, is_zero ? 0 : 1);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Merge(absl::Span<const Tensor> state) override {
    RETURN_IF_ERROR(CheckState(state));
    const absl::Span<const Tensor> sums = state.subspan(key_count_);
    const absl::Span<const Tensor> tail = state.last(4);
    for (int64_t row = 0; row < state[0].dim(0); ++row) {
      ASSIGN_OR_RETURN(Cell* const cell, CellAt(state, row));
      if (cell == nullptr) return MalformedStateError();
      for (size_t i = 0; i < addend_count_; ++i) {
        cell->addends[i].Add(sums[i], row,
                             sums[addend_count_ + i].data<int64_t>()[row]);
        if (!has_moments_) continue;
        auto moment = [&](size_t which) {
          return sums[(2 + which) * addend_count_ + i].data<double>()[row];
        };
        if (!IsCount(moment(0))) return MalformedStateError();
        cell->addends[i].moments.Merge({moment(0), moment(1), moment(2)});
      }
      cell->rows += tail[0].data<int64_t>()[row];
      cell->slack_accounted += tail[1].data<int64_t>()[row];
      cell->sum_withheld |= tail[2].data<bool>()[row];
    }
    slack_ += *tail[3].data<int64_t>();
    return absl::OkStatus();
  }

  Withheld WithholdSmallCells(int64_t min_cell) override {
    Withheld withheld;
    std::erase_if(cells_, [&](const auto& entry) {
      const bool is_small = entry.second.rows < min_cell;
      (is_small ? withheld.rows : withheld.rows_left) += entry.second.rows;
      return is_small;
    });
    withheld.any = withheld.rows > 0;
    slack_ = withheld.any ? min_cell - 1 : 0;
    for (auto& [key, cell] : cells_) {
      cell.slack_accounted = slack_;
      for (Addend& addend : cell.addends) {
        // A sum of one or two rows' values is as telling in a large cell.
        if ((addend.nonzero_rows > 0 && addend.nonzero_rows < min_cell) ||
            IsTooFew(addend.moments.count, min_cell)) {
          addend = {};
          cell.sum_withheld = withheld.any = true;
        }
        addend.nonzero_rows = 0;  // Of no use beyond the site.
      }
    }
    return withheld;
  }

  absl::StatusOr<Tensors> TakeState() override {
    Tensors state;
    for (DType dtype : dtypes_) {
      ASSIGN_OR_RETURN(state.emplace_back(),
                       Tensor::Allocate(dtype, {std::ssize(cells_)}));
    }
    int64_t row = 0;
    for (const auto& [key, cell] : cells_) {
      Tensor* column = state.data();
      for (const Element& element : key) Store(*column++, row, element);
      for (const Addend& addend : cell.addends) {
        const bool is_real = column->dtype() == DType::kFloat64;
        Store(*column++, row,
              is_real ? Element(addend.real) : Element(addend.integer));
      }
      for (const Addend& addend : cell.addends) {
        Store(*column++, row, addend.nonzero_rows);
      }
      for (const auto moment : {&RunningMoments::count, &RunningMoments::mean,
                                &RunningMoments::deviations}) {
        if (!has_moments_) break;
        for (const Addend& addend : cell.addends) {
          Store(*column++, row, addend.moments.*moment);
        }
      }
      Store(*column++, row, cell.rows);
      Store(*column++, row, cell.slack_accounted);
      column->mutable_data<bool>()[row++] = cell.sum_withheld;
    }
    state.push_back(Tensor::Scalar(slack_));
    return state;
  }

  // The state's last three vectors become count_low, count_high and partial.
  absl::StatusOr<Tensors> Finalize() override {
    ASSIGN_OR_RETURN(Tensors result, TakeState());
    result.pop_back();
    const auto* nonzero_rows = result.begin() + key_count_ + addend_count_;
    result.erase(nonzero_rows, nonzero_rows + addend_count_);
    const auto tail = absl::MakeSpan(result).last(3);
    for (int64_t row = 0; row < tail[0].size(); ++row) {
      int64_t& high = tail[1].mutable_data<int64_t>()[row];
      const int64_t unaccounted = slack_ - high;
      high = tail[0].data<int64_t>()[row] + unaccounted;
      tail[2].mutable_data<bool>()[row] |= unaccounted > 0;
    }
    if (!has_moments_) return result;
    ASSIGN_OR_RETURN(Tensor unlisted,
                     Tensor::Allocate(DType::kInt64, {std::ssize(cells_)}));
    std::fill_n(unlisted.mutable_data<int64_t>(), unlisted.size(), slack_);
    result.push_back(std::move(unlisted));
    return result;
  }

 private:
  static constexpr size_t kMaxCells = 1'000'000;

  // Null for a missing key.
  absl::StatusOr<Cell*> CellAt(absl::Span<const Tensor> columns, int64_t row) {
    key_.clear();
    for (const Tensor& column : columns.first(key_count_)) {
      const Element& element = key_.emplace_back(ElementAt(column, row));
      const auto* real = std::get_if<double>(&element);
      const auto* text = std::get_if<std::string>(&element);
      if ((real != nullptr && std::isnan(*real)) ||
          (text != nullptr && *text == kMissingString)) {
        return nullptr;
      }
    }
    auto place = cells_.lower_bound(key_);
    if (place == cells_.end() || key_ < place->first) {
      RETURN_IF_ERROR(MakeRoomForKey());
      place = cells_.emplace_hint(place, key_,
                                  Cell{std::vector<Addend>(addend_count_)});
    }
    return &place->second;
  }

  // Only tensors count against the daemon's limit on memory, so unused ones
  // stand in for the map.
  absl::Status MakeRoomForKey() {
    constexpr int64_t kNodeBytes = 160;
    if (cells_.size() >= kMaxCells) {
      return absl::ResourceExhaustedError(
          absl::StrCat("there are more than ", kMaxCells, " groups"));
    }
    used_bytes_ +=
        kNodeBytes + static_cast<int64_t>(key_count_ * sizeof(Element) +
                                          addend_count_ * sizeof(Addend));
    for (const Element& element : key_) {
      const auto* text = std::get_if<std::string>(&element);
      if (text != nullptr) used_bytes_ += std::ssize(*text);
    }
    if (used_bytes_ <= reserved_bytes_) return absl::OkStatus();
    const int64_t more = used_bytes_ - reserved_bytes_ + used_bytes_ / 8;
    ASSIGN_OR_RETURN(reservations_.emplace_back(),
                     Tensor::Allocate(DType::kUint8, {more}));
    reserved_bytes_ += more;
    return absl::OkStatus();
  }

  absl::Status CheckState(absl::Span<const Tensor> state) const {
    if (state.size() != dtypes_.size() + 1 || state[0].rank() != 1 ||
        state.back().dtype() != DType::kInt64 || state.back().rank() != 0) {
      return MalformedStateError();
    }
    for (size_t i = 0; i < dtypes_.size(); ++i) {
      if (state[i].dtype() != dtypes_[i] ||
          state[i].shape() != state[0].shape() || !state[i].IsContiguous()) {
        return MalformedStateError();
      }
    }
    // Else an interval could be upside down.
    const int64_t slack = *state.back().data<int64_t>();
    const absl::Span<const Tensor> tail = state.last(4);
    if (slack < 0 ||
        std::ranges::any_of(
            tail[0].elements<int64_t>(),
            [](int64_t rows) { return rows < 0; }) ||
        std::ranges::any_of(
            tail[1].elements<int64_t>(),
            [=](int64_t part) { return part > slack; })) {
      return MalformedStateError();
    }
    return absl::OkStatus();
  }

  const size_t key_count_;
  const size_t addend_count_;
  const bool has_moments_;
  std::vector<DType> dtypes_;  // Of the state's vectors.
  std::map<Key, Cell> cells_;
  // The most rows that sites may have withheld under any one key.
  int64_t slack_ = 0;
  std::vector<Tensor> reservations_;
  int64_t reserved_bytes_ = 0;
  int64_t used_bytes_ = 0;
  Key key_;  // Reused, to save allocations.
};

}  // namespace

void AddGroupKernel(KernelTable& kernels) {
  for (const bool has_moments : {false, true}) {
    kernels[has_moments ? "group_moments" : "group_sum"].combiner =
        [=](const OpCall& call, absl::Span<const TensorType>) {
          return std::make_unique<GroupSum>(call, has_moments);
        };
  }
}

}  // namespace insitu
