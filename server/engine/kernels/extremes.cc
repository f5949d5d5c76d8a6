// min, max, argmin and argmax.
#include <limits>
#include <memory>
#include <utility>

#include "common/base/errors.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/fold.h"
#include "server/engine/kernels/scalar_math.h"

namespace insitu {
namespace {

struct Search {
  bool highest = false;
  bool gives_position = false;
  bool skip_nan = false;
  // The axes that are searched. For the position in a flattened array, only one
  // is: positions along the others are settled last, once its length is known.
  Ints axes;
  bool flattened = false;
  // For that case, the elements after the searched axis.
  int64_t inner = 1;
};

// State: the best value of each cell, the length searched so far, and, if it is
// wanted, the best value's position.
template <typename T>
class Extreme : public FixedCombiner {
 public:
  Extreme(Tensors zeros, Search search)
      : FixedCombiner(std::move(zeros)), search_(std::move(search)) {}

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    ASSIGN_OR_RETURN(const Fold fold, Fold::Along(inputs[0], search_.axes));
    const int64_t start = length();
    fold.ForEach<T>([&](int64_t cell, int64_t position, T x) {
      Offer(cell, start + position, x, start + position == 0);
    });
    length() += fold.length;
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> Finalize() override {
    if (length() == 0 || (search_.flattened && part(0).size() == 0)) {
      return DataError("there is no minimum or maximum of no elements");
    }
    if (!search_.gives_position) return Tensors{part(0)};
    if (!search_.flattened) return Tensors{part(2)};
    auto flat_position = [&](int64_t cell) {
      const int64_t inner = search_.inner;
      return (cell / inner * length() + positions()[cell]) * inner +
             cell % inner;
    };
    int64_t winner = 0;
    for (int64_t cell = 1; cell < part(0).size(); ++cell) {
      if (Beats(best()[cell], best()[winner]) ||
          (!Beats(best()[winner], best()[cell]) &&
           flat_position(cell) < flat_position(winner))) {
        winner = cell;
      }
    }
    return Tensors{Tensor::Scalar(flat_position(winner))};
  }

 private:
  T* best() { return part(0).template mutable_data<T>(); }
  int64_t& length() { return *part(1).template mutable_data<int64_t>(); }
  int64_t* positions() { return part(2).template mutable_data<int64_t>(); }

  // Strictly, so that the first of equal values wins.
  bool Beats(T x, T held) const {
    if (scalar::IsNan(x) != scalar::IsNan(held)) {
      return scalar::IsNan(x) != search_.skip_nan;
    }
    return search_.highest ? x > held : x < held;
  }

  void Offer(int64_t cell, int64_t position, T x, bool is_first) {
    if (!is_first && !Beats(x, best()[cell])) return;
    best()[cell] = x;
    if (search_.gives_position) positions()[cell] = position;
  }

  void MergeChecked(absl::Span<const Tensor> state) override {
    const int64_t added = *state[1].data<int64_t>();
    if (added == 0) return;
    for (int64_t cell = 0; cell < state[0].size(); ++cell) {
      const int64_t position =
          search_.gives_position ? state[2].data<int64_t>()[cell] : 0;
      Offer(cell, length() + position, state[0].data<T>()[cell], length() == 0);
    }
    length() += added;
  }

  const Search search_;
};

absl::StatusOr<std::unique_ptr<Combiner>> MakeExtreme(Search search,
                                                      const OpCall& call,
                                                      Shape cells) {
  const TensorType& x = call.inputs[0];
  search.skip_nan = call.attributes.Get<bool>("skip_nan");
  search.axes = call.attributes.Get<Ints>("axis");
  const int row_axis = RowAxisOf(x.shape);
  if (search.gives_position && search.axes.size() > 1 && row_axis >= 0) {
    search.axes = {row_axis};
    search.flattened = true;
    search.inner = ElementCount(Dims(x.shape).subspan(row_axis + 1));
    cells = {ElementCount(x.shape)};
  }
  Tensors zeros = {Tensor(), Tensor::Scalar<int64_t>(0)};
  ASSIGN_OR_RETURN(zeros[0], Tensor::Zeros(x.dtype, cells));
  if (search.gives_position) {
    ASSIGN_OR_RETURN(zeros.emplace_back(), Tensor::Zeros(DType::kInt64, cells));
  }
  std::unique_ptr<Combiner> combiner;
  VisitAmong<double, int64_t, uint64_t>(x.dtype, [&]<typename T>() {
    combiner = std::make_unique<Extreme<T>>(zeros, search);
  });
  return combiner;
}

}  // namespace

void AddExtremeKernels(KernelTable& kernels) {
  auto add = [&](std::string_view name, const Search& search) {
    kernels[name].combiner = [search](const OpCall& call,
                                      absl::Span<const TensorType> outputs) {
      return MakeExtreme(search, call, outputs[0].shape);
    };
  };
  add("min", {});
  add("max", {.highest = true});
  add("argmin", {.gives_position = true});
  add("argmax", {.highest = true, .gives_position = true});
}

}  // namespace insitu
