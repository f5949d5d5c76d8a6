#include "tests/server/engine/gpu/host_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <functional>
#include <map>
#include <numeric>
#include <type_traits>
#include <utility>

#include "server/engine/cuda/element_functions.h"
#include "server/engine/cuda/status.h"

namespace insitu::device::host {
namespace {

// A double holds every element of the device's types.
using Elements = std::vector<double>;

template <typename Visitor>
auto WithType(DType dtype, Visitor visit) {
  if (dtype == DType::kBool) return visit(bool{});
  if (dtype == DType::kFloat32) return visit(float{});
  if (dtype == DType::kInt64) return visit(int64_t{});
  return visit(double{});
}

template <typename T>
T& At(const Tensor& x, int64_t position) {
  int64_t offset = 0;
  for (int axis = x.rank - 1; axis >= 0; --axis) {
    offset += position % x.shape[axis] * x.strides[axis];
    position /= x.shape[axis];
  }
  return reinterpret_cast<T*>(x.data)[offset];
}

// In row-major order.
Elements Load(const Tensor& x) {
  Elements elements(x.size());
  WithType(x.dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      elements[i] = static_cast<double>(At<T>(x, i));
    }
  });
  return elements;
}

Status Store(const Elements& elements, const Tensor& out) {
  if (std::ssize(elements) != out.size()) {
    return cuda::Error(Code::kInvalidArgument, "the output has a wrong size");
  }
  WithType(out.dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      At<T>(out, i) = static_cast<T>(elements[i]);
    }
  });
  return {};
}

struct Overload {
  size_t arity;
  bool gives_bool;
  double (*apply)(const std::array<double, 3>&);
};
using Overloads = std::map<std::pair<std::string_view, DType>, Overload>;

template <typename Function, typename... Inputs>
void AddIfDefined(DType operand, Overloads& overloads) {
  if constexpr (std::invocable<Function, Inputs...>) {
    overloads[{Function::kName, operand}] = {
        sizeof...(Inputs),
        std::is_same_v<std::invoke_result_t<Function, Inputs...>, bool>,
        [](const std::array<double, 3>& x) {
          return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
            return static_cast<double>(
                Function{}(static_cast<Inputs>(x[kIndex])...));
          }(std::index_sequence_for<Inputs...>());
        }};
  }
}

template <typename T, typename... Functions>
void AddAll(cuda::FunctionList<Functions...>, DType dtype, Overloads& all) {
  (AddIfDefined<Functions, T>(dtype, all), ...);
  (AddIfDefined<Functions, T, T>(dtype, all), ...);
  (AddIfDefined<Functions, bool, T, T>(dtype, all), ...);
}

const Overload* FindOverload(std::string_view op, DType operand) {
  static const Overloads& overloads = *[] {
    auto* all = new Overloads;
    AddAll<bool>(cuda::NamedFunctions(), DType::kBool, *all);
    AddAll<float>(cuda::NamedFunctions(), DType::kFloat32, *all);
    AddAll<double>(cuda::NamedFunctions(), DType::kFloat64, *all);
    return all;
  }();
  const auto found = overloads.find({op, operand});
  return found == overloads.end() ? nullptr : &found->second;
}

// One number, or the three of moments.
Elements ReduceLine(Reduction reduction, Elements line) {
  if (reduction == Reduction::kNanSum || reduction == Reduction::kNanMoments) {
    std::erase_if(line, [](double x) { return std::isnan(x); });
  }
  auto fold = [&](double start, auto step) {
    return std::accumulate(line.begin(), line.end(), start, step);
  };
  switch (reduction) {
    case Reduction::kSum:
    case Reduction::kNanSum:
      return {fold(0, std::plus())};
    case Reduction::kMin:
      return {fold(line.at(0), cuda::Minimum())};
    case Reduction::kMax:
      return {fold(line.at(0), cuda::Maximum())};
    case Reduction::kAny:
      return {fold(0, std::logical_or())};
    default:
      break;
  }
  const auto count = static_cast<double>(line.size());
  const double mean = fold(0, std::plus()) / std::max(count, 1.0);
  return {count, mean, fold(0, [&](double sum, double x) {
            return sum + (x - mean) * (x - mean);
          })};
}

}  // namespace

Status GetResultType(std::string_view op, DType operand, DType* result) {
  const Overload* overload = FindOverload(op, operand);
  if (overload == nullptr) return cuda::Error(Code::kUnsupported, "no kernel");
  *result = overload->gives_bool ? DType::kBool : operand;
  return {};
}

Status Elementwise(std::string_view op, std::vector<Tensor> inputs,
                   const Tensor& out) {
  DType result = {};
  INSITU_DEVICE_TRY(GetResultType(op, inputs.back().dtype, &result));
  INSITU_DEVICE_TRY(cuda::CheckType(out, result, "the output"));
  const Overload& overload = *FindOverload(op, inputs.back().dtype);
  if (inputs.size() != overload.arity) {
    return cuda::Error(Code::kInvalidArgument, "a wrong number of inputs");
  }
  std::vector<std::array<double, 3>> arguments(out.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    INSITU_DEVICE_TRY(cuda::Broadcast(inputs[i], out.extents(), &inputs[i]));
    const Elements elements = Load(inputs[i]);
    for (size_t j = 0; j < elements.size(); ++j) arguments[j][i] = elements[j];
  }
  Elements results(arguments.size());
  std::ranges::transform(arguments, results.begin(), overload.apply);
  return Store(results, out);
}

Status Cast(const Tensor& input, const Tensor& out) {
  Tensor stretched;
  INSITU_DEVICE_TRY(cuda::Broadcast(input, out.extents(), &stretched));
  return Store(Load(stretched), out);
}

Status MatMul(const Tensor& a, const Tensor& b, bool accumulate,
              const Tensor& out) {
  INSITU_DEVICE_TRY(cuda::CheckType(b, a.dtype, "the second operand"));
  INSITU_DEVICE_TRY(cuda::CheckType(out, a.dtype, "the output"));
  const int64_t terms = b.shape[0];
  if (a.rank > 2 || b.rank > 2 || a.shape[a.rank - 1] != terms) {
    return cuda::Error(Code::kInvalidArgument, "the operands do not match");
  }
  const int64_t rows = a.rank == 2 ? a.shape[0] : 1;
  const int64_t columns = b.rank == 2 ? b.shape[1] : 1;
  const Elements left = Load(a);
  const Elements right = Load(b);
  Elements sums = accumulate ? Load(out) : Elements(rows * columns);
  for (int64_t cell = 0; cell < rows * columns; ++cell) {
    for (int64_t k = 0; k < terms; ++k) {
      sums.at(cell) += left[cell / columns * terms + k] *
                       right[k * columns + cell % columns];
    }
  }
  return Store(sums, out);
}

Status Reduce(Reduction reduction, const Tensor& input, int axis,
              const Tensor& out) {
  Tensor axis_last = input;
  for (int64_t* list : {axis_last.shape, axis_last.strides}) {
    std::rotate(list + axis, list + axis + 1, list + input.rank);
  }
  const Elements elements = Load(axis_last);
  const int64_t length = input.shape[axis];
  const int64_t lines = cuda::WithoutAxis(input, axis).size();
  Elements results(out.size());
  for (int64_t i = 0; i < lines; ++i) {
    const auto first = elements.begin() + i * length;
    const Elements fields = ReduceLine(reduction, {first, first + length});
    for (int64_t field = 0; field < std::ssize(fields); ++field) {
      results.at(field * lines + i) = fields[field];
    }
  }
  return Store(results, out);
}

Status CompactRows(const Tensor& input, const Tensor& mask, const Tensor& out,
                   int64_t* kept) {
  INSITU_DEVICE_TRY(cuda::CheckType(mask, DType::kBool, "the mask"));
  INSITU_DEVICE_TRY(
      cuda::CheckShape(mask, input.extents().first(1), "the mask"));
  const Elements elements = Load(input);
  const Elements keeps = Load(mask);
  Elements picked;
  for (size_t i = 0; i < elements.size(); ++i) {
    if (keeps[i / (elements.size() / keeps.size())] != 0) {
      picked.push_back(elements[i]);
    }
  }
  Tensor front = out;
  *kept = front.shape[0] = std::ranges::count(keeps, 1.0);
  return Store(picked, front);
}

Status CountSupport(const std::vector<Tensor>& factors,
                    const SupportOptions& options, const Tensor& counts) {
  Elements products = Load(factors[0]);
  if (factors.size() == 2) {
    INSITU_DEVICE_TRY(
        cuda::CheckShape(factors[1], factors[0].extents(), "a factor"));
    std::ranges::transform(products, Load(factors[1]), products.begin(),
                           std::multiplies());
  }
  Elements totals = options.accumulate ? Load(counts) : Elements(counts.size());
  for (size_t i = 0; i < products.size(); ++i) {
    const double x = factors[0].dtype == DType::kFloat32
                         ? static_cast<float>(products[i])
                         : products[i];
    double& total = totals[i % totals.size()];
    if (x == 0 || (options.nan_is_zero && std::isnan(x))) continue;
    total = std::min(total + 1, static_cast<double>(options.threshold));
  }
  return Store(totals, counts);
}

}  // namespace insitu::device::host
