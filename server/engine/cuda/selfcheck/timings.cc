// Times whole steps by the host's clock, from finding the resident inputs to
// having the result and the gate's counters in host memory.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <initializer_list>
#include <string>
#include <type_traits>
#include <vector>

#include "server/engine/cuda/selfcheck/array.h"
#include "server/engine/cuda/selfcheck/bare_blas.h"
#include "server/engine/cuda/selfcheck/suites.h"

namespace insitu::device::selfcheck {
namespace {

constexpr int kRows = 1'000'000;
constexpr int kColumns = 100;
constexpr int kWarmUps = 3;
constexpr int kRepeats = 101;
constexpr int kSyrkRepeats = 5;  // It can take a tenth of a second.
constexpr double kAim = 1.2;
constexpr SupportOptions kGate = {.threshold = 3};

// The median time of each task, in microseconds. The tasks take turns, so that
// a drift of the clocks touches them alike.
std::vector<double> Time(std::initializer_list<std::function<void()>> tasks,
                         int repeats = kRepeats) {
  using Clock = std::chrono::steady_clock;
  std::vector<std::vector<double>> samples(tasks.size());
  for (int repeat = -kWarmUps; repeat < repeats; ++repeat) {
    auto times = samples.begin();
    for (const auto& task : tasks) {
      const Clock::time_point start = Clock::now();
      task();
      const std::chrono::duration<double, std::micro> time =
          Clock::now() - start;
      if (repeat >= 0) times->push_back(time.count());
      ++times;
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& times : samples) {
    std::ranges::sort(times);
    medians.push_back(times[times.size() / 2]);
  }
  return medians;
}

View Vector(const Buffer& buffer, DType dtype, int64_t length,
            int64_t offset = 0) {
  return {buffer.id(), offset, dtype, 1, {length}, {1}};
}

template <typename T>
class Workload {
 public:
  Workload(Context& context, const std::vector<T>& x, Order order)
      : context_(context),
        device_(context.device),
        row_major_(order == Order::kRowMajor),
        name_(Describe({kType, {}, {}}, order)),
        x_(x),
        bare_(context.ordinal, x, kRows, row_major_),
        y_(Draw(DType::kBool, kRows)),
        weights_(Draw(kType, kColumns)),
        one_(device_, Array::Filled(kType, {}, 1)) {
    MakeResident(x_, "X");
    MakeResident(y_, "y");
  }
  ~Workload() {
    for (const char* key : {"X", "y"}) Require(device_.DropResident(key));
  }

  void TimeGradient() {
    const std::vector<double> times =
        Time({[&] { GradientStep(); }, [&] { bare_.TwoGemvs(weights_); }});
    PrintRow("gradient step", times[0], times[1], "2 gemv");
    const auto residual = [&](double score, int64_t row) {
      return 1 / (1 + std::exp(-score)) - y_[row];
    };
    Verify("gradient", {results_.values, results_.values + kColumns},
           TransposeTimes(residual), kColumns + 1);
  }

  void TimeGram() {
    const std::vector<double> times =
        Time({[&] { GramStep(); }, [&] { bare_.GramByGemm(); }});
    const double syrk = Time({[&] { bare_.GramBySyrk(); }}, kSyrkRepeats)[0];
    PrintRow("Gram matrix", times[0], std::min(times[1], syrk),
             syrk < times[1] ? "syrk" : "gemm");
    // Multiplying by a random vector checks all of the matrix, cheaply.
    std::vector<double> probe(kColumns);
    for (int i = 0; i < kColumns * kColumns; ++i) {
      probe[i / kColumns] +=
          double{results_.values[i]} * weights_[i % kColumns];
    }
    Verify("Gram matrix", probe,
           TransposeTimes([](double score, int64_t) { return score; }),
           kColumns);
  }

  // One pass of each other kernel over X.
  void TimeKernels() {
    const Buffer data(device_, "X");
    const Buffer copy(device_, x_.size() * sizeof(T));
    const DeviceArray row(device_, Array::Random(kType, {kColumns}));
    const DeviceArray mask(device_, Array::Random(DType::kBool, {kRows}));
    const DeviceArray sums(device_, DType::kFloat64, {kColumns});
    const DeviceArray moments(device_, DType::kFloat64, {3, kColumns});
    const DeviceArray counts(device_, DType::kInt64, {kColumns});
    const View x = Matrix(data);
    const View out = Matrix(copy);
    const View operands[] = {x, row.view()};
    const View zeros[] = {x, x};
    int64_t kept = 0;
    const auto time = [&](const char* name, auto kernel) {
      std::printf(" %s %.0f", name, Time({[&] {
                    Require(kernel());
                    Require(device_.Synchronize());
                  }})[0]);
    };
    std::printf("  alone:");
    time("exp", [&] { return device_.Elementwise("exp", &x, 1, out); });
    time("X-row",
         [&] { return device_.Elementwise("subtract", operands, 2, out); });
    time("sum",
         [&] { return device_.Reduce(Reduction::kSum, x, 0, sums.view()); });
    time("moments", [&] {
      return device_.Reduce(Reduction::kMoments, x, 0, moments.view());
    });
    time("compact",
         [&] { return device_.CompactRows(x, mask.view(), out, &kept); });
    time("count",
         [&] { return device_.CountSupport(x, kGate, counts.view()); });
    Require(device_.Elementwise("subtract", zeros, 2, out));
    time("count-zeros",
         [&] { return device_.CountSupport(out, kGate, counts.view()); });
    std::printf("\n");
  }

 private:
  static constexpr DType kType =
      std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64;

  // A step's outputs share a buffer, so that one download fetches them.
  struct Results {
    int64_t counts[kColumns + 1];
    T values[kColumns * kColumns];
  };
  static constexpr int64_t kValuesOffset = sizeof(Results::counts) / sizeof(T);

  static std::vector<T> Draw(DType dtype, int64_t count) {
    const Array array = Array::Random(dtype, {count});
    return {array.values.begin(), array.values.end()};
  }

  void MakeResident(const std::vector<T>& values, const char* key) {
    const int64_t bytes = values.size() * sizeof(T);
    const Buffer buffer(device_, bytes);
    Require(device_.Upload(values.data(), bytes, buffer.id(), 0));
    Require(device_.MakeResident(buffer.id(), key));
  }

  View Matrix(const Buffer& buffer) const {
    return {.buffer = buffer.id(),
            .dtype = kType,
            .rank = 2,
            .shape = {kRows, kColumns},
            .strides = {row_major_ ? kColumns : 1, row_major_ ? 1 : kRows}};
  }

  void Fetch(const Buffer& results, int64_t values) {
    Require(device_.Download(results.id(), 0,
                             (kValuesOffset + values) * sizeof(T), &results_));
  }

  // X.T @ (1 / (1 + exp(-(X @ w))) - y)
  void GradientStep() {
    const Buffer data(device_, "X");
    const Buffer labels(device_, "y");
    const Buffer weights(device_, kColumns * sizeof(T));
    const Buffer residuals(device_, kRows * sizeof(T));
    const Buffer results(device_, sizeof(Results));
    const View x = Matrix(data);
    const View r = Vector(residuals, kType, kRows);
    const auto apply = [&](const char* op, std::initializer_list<View> inputs) {
      Require(device_.Elementwise(op, inputs.begin(), inputs.size(), r));
    };
    Require(
        device_.Upload(weights_.data(), kColumns * sizeof(T), weights.id(), 0));
    Require(device_.MatMul(x, Vector(weights, kType, kColumns), false, r));
    apply("negative", {r});
    apply("exp", {r});
    apply("add", {one_.view(), r});
    apply("divide", {one_.view(), r});
    apply("subtract", {r, Vector(labels, kType, kRows)});
    Require(device_.CountSupport(x, kGate,
                                 Vector(results, DType::kInt64, kColumns)));
    Require(device_.CountSupport(r, kGate,
                                 Vector(results, DType::kInt64, 1, kColumns)));
    Require(device_.MatMul(Transposed(x), r, false,
                           Vector(results, kType, kColumns, kValuesOffset)));
    Fetch(results, kColumns);
  }

  void GramStep() {
    const Buffer data(device_, "X");
    const Buffer results(device_, sizeof(Results));
    const View x = Matrix(data);
    const View gram = {results.id(),         kValuesOffset, kType, 2,
                       {kColumns, kColumns}, {kColumns, 1}};
    Require(device_.MatMul(Transposed(x), x, false, gram));
    Require(device_.CountSupport(x, kGate,
                                 Vector(results, DType::kInt64, kColumns)));
    Fetch(results, kColumns * kColumns);
  }

  // X.T @ link(X @ w), on the host in float64.
  template <typename Link>
  std::vector<double> TransposeTimes(Link link) const {
    std::vector<double> result(kColumns);
    for (int64_t row = 0; row < kRows; ++row) {
      const auto at = [&](int64_t column) -> double {
        return x_[row_major_ ? row * kColumns + column : column * kRows + row];
      };
      double score = 0;
      for (int i = 0; i < kColumns; ++i) score += at(i) * weights_[i];
      const double factor = link(score, row);
      for (int i = 0; i < kColumns; ++i) result[i] += at(i) * factor;
    }
    return result;
  }

  void Verify(const std::string& what, const std::vector<double>& actual,
              const std::vector<double>& expected, int counters) {
    double largest = 0;
    for (const double x : expected) largest = std::max(largest, std::fabs(x));
    // Rounding errors grow with the square root of the number of terms.
    context_.checker.ExpectValues(
        actual, expected, "the timed " + what + " of " + name_,
        {.absolute = std::sqrt(kRows) * EpsilonOf(kType) * largest});
    context_.checker.Expect(
        std::count(results_.counts, results_.counts + counters,
                   kGate.threshold) == counters,
        "the counters of the timed " + what + " of " + name_);
  }

  void PrintRow(const char* step, double time, double bare_time,
                const char* routine) const {
    const double ratio = time / bare_time;
    std::printf("%-21s %-13s %5.0f, bare %-6s %5.0f, ratio %.2f%s\n",
                name_.c_str(), step, time, routine, bare_time, ratio,
                ratio <= kAim ? "" : " (over the aim)");
  }

  Context& context_;
  Device& device_;
  const bool row_major_;
  const std::string name_;
  const std::vector<T>& x_;
  BareBlas<T> bare_;
  const std::vector<T> y_;
  const std::vector<T> weights_;
  const DeviceArray one_;
  Results results_ = {};
};

template <typename T>
void TimeType(Context& context, const Array& data) {
  const std::vector<T> x(data.values.begin(), data.values.end());
  for (const Order order : {Order::kRowMajor, Order::kColumnMajor}) {
    Workload<T> workload(context, x, order);
    workload.TimeGradient();
    workload.TimeGram();
    workload.TimeKernels();
  }
}

}  // namespace

void ReportTimings(Context& context) {
  std::printf("Microseconds on %d x %d, median of %d; the aim is %.1f x bare\n",
              kRows, kColumns, kRepeats, kAim);
  const Array data = Array::Random(DType::kFloat64, {kRows, kColumns});
  TimeType<float>(context, data);
  TimeType<double>(context, data);
}

}  // namespace insitu::device::selfcheck
