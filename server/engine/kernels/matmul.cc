// Matrix products, mostly on OpenBLAS. Transposed views are not copied.
#include <cblas.h>

#include <algorithm>
#include <limits>
#include <memory>
#include <optional>

#include "common/base/errors.h"
#include "common/ops/shape_rules.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/simd.h"
#include "server/engine/kernels/simd_columns.h"

namespace insitu {
namespace {

// How BLAS can read the last two axes of a tensor.
struct Layout {
  bool transposed = false;
  blasint leading = 0;

  CBLAS_TRANSPOSE flag() const {
    return transposed ? CblasTrans : CblasNoTrans;
  }
  blasint row_step() const { return transposed ? 1 : leading; }
  blasint column_step() const { return transposed ? leading : 1; }
};

bool FitsBlas(int64_t n) { return n <= std::numeric_limits<blasint>::max(); }

std::optional<Layout> LayoutOf(const Tensor& x) {
  for (const bool transposed : {false, true}) {
    const int major = x.rank() - (transposed ? 1 : 2);
    const int minor = x.rank() - (transposed ? 2 : 1);
    const int64_t leading =
        x.dim(major) == 1 ? x.dim(minor) : x.strides()[major];
    if ((x.dim(minor) == 1 || x.strides()[minor] == 1) &&
        leading >= x.dim(minor) && FitsBlas(leading)) {
      return Layout{transposed, static_cast<blasint>(leading)};
    }
  }
  return std::nullopt;
}

// Both operands as stacks of matrices of one batch shape: [m, k] and [k, n].
struct Product {
  Tensor a;
  Tensor b;
  Layout a_layout;
  Layout b_layout;
  blasint m = 0;
  blasint k = 0;
  blasint n = 0;

  // X.T @ X, of which half need be computed.
  bool IsGram() const {
    return a.rank() == 2 && m == n && m > 1 &&
           a.data<std::byte>() == b.data<std::byte>() &&
           a.strides()[0] == b.strides()[1] && a.strides()[1] == b.strides()[0];
  }
};

// Requires operands that are not empty.
absl::StatusOr<Product> Prepare(Tensor a, Tensor b) {
  if (a.rank() == 1) {
    ASSIGN_OR_RETURN(a, a.Reshaped({1, a.dim(0)}));
  }
  if (b.rank() == 1) {
    ASSIGN_OR_RETURN(b, b.Reshaped({b.dim(0), 1}));
  }
  ASSIGN_OR_RETURN(const Shape batch,
                   BroadcastShapes(Dims(a.shape()).first(a.rank() - 2),
                                   Dims(b.shape()).first(b.rank() - 2)));
  auto prepare = [&](Tensor& x) -> absl::StatusOr<Layout> {
    if (!LayoutOf(x)) {
      ASSIGN_OR_RETURN(x, x.Contiguous());
    }
    const std::optional<Layout> layout = LayoutOf(x);
    if (!layout || !FitsBlas(x.dim(x.rank() - 2)) ||
        !FitsBlas(x.shape().back())) {
      return absl::ResourceExhaustedError("a matrix has too long a side");
    }
    Shape shape = batch;
    shape.insert(shape.end(), x.shape().end() - 2, x.shape().end());
    x = x.BroadcastTo(shape);
    return *layout;
  };
  Product product;
  ASSIGN_OR_RETURN(product.a_layout, prepare(a));
  ASSIGN_OR_RETURN(product.b_layout, prepare(b));
  product.m = static_cast<blasint>(a.dim(a.rank() - 2));
  product.k = static_cast<blasint>(a.shape().back());
  product.n = static_cast<blasint>(b.shape().back());
  product.a = std::move(a);
  product.b = std::move(b);
  return product;
}

template <typename T>
struct Blas;
template <>
struct Blas<double> {
  static constexpr auto kDot = cblas_ddot;
  static constexpr auto kGemv = cblas_dgemv;
  static constexpr auto kGemm = cblas_dgemm;
  static constexpr auto kSyrk = cblas_dsyrk;
};
template <>
struct Blas<float> {
  static constexpr auto kDot = cblas_sdot;
  static constexpr auto kGemv = cblas_sgemv;
  static constexpr auto kGemm = cblas_sgemm;
  static constexpr auto kSyrk = cblas_ssyrk;
};

// out += matrix @ vector, for a [rows, columns] matrix.
template <typename T>
void AddMatrixVector(const T* matrix, Layout layout, blasint rows,
                     blasint columns, const T* vector, blasint step, T* out) {
  if (layout.transposed) std::swap(rows, columns);
  // Shorter rows hardly fill a register, and the CPU prefetches longer ones.
  if (columns >= 16 && columns <= 1024 && layout.leading == columns &&
      step == 1) {
    return simd::AddMatrixVector(matrix, rows, columns, layout.transposed,
                                 vector, out);
  }
  Blas<T>::kGemv(CblasRowMajor, layout.flag(), rows, columns, 1, matrix,
                 layout.leading, vector, step, 1, out, 1);
}

// out += a @ b, for one pair of matrices.
template <typename T>
void AddOne(const Product& p, const T* a, const T* b, T* out) {
  const Layout& left = p.a_layout;
  const Layout& right = p.b_layout;
  if constexpr (std::is_integral_v<T>) {
    for (int64_t i = 0; i < p.m; ++i) {
      for (int64_t inner = 0; inner < p.k; ++inner) {
        const T factor = a[i * left.row_step() + inner * left.column_step()];
        for (int64_t j = 0; j < p.n; ++j) {
          out[i * p.n + j] +=
              factor * b[inner * right.row_step() + j * right.column_step()];
        }
      }
    }
  } else if (p.m == 1 && p.n == 1) {
    *out += Blas<T>::kDot(p.k, a, left.column_step(), b, right.row_step());
  } else if (p.n == 1) {
    AddMatrixVector(a, left, p.m, p.k, b, right.row_step(), out);
  } else if (p.m == 1) {
    AddMatrixVector(b, {!right.transposed, right.leading}, p.n, p.k, a,
                    left.column_step(), out);
  } else if (p.IsGram()) {
    if constexpr (std::is_same_v<T, double>) {
      if (left.transposed && left.leading == p.m &&
          simd::TryAddGram(a, p.k, p.m, out)) {
        return;
      }
    }
    Blas<T>::kSyrk(CblasRowMajor, CblasUpper, left.flag(), p.m, p.k, 1, a,
                   left.leading, 1, out, p.n);
  } else {
    Blas<T>::kGemm(CblasRowMajor, left.flag(), right.flag(), p.m, p.n, p.k, 1,
                   a, left.leading, b, right.leading, 1, out, p.n);
  }
}

// out += a @ b; for a Gram matrix of floats, only its upper triangle.
void AddProduct(const Product& p, Tensor& out) {
  VisitAmong<double, float, int64_t>(out.dtype(), [&]<typename T>() {
    T* next = out.mutable_data<T>();
    const int rank = p.a.rank();
    if (rank == 2) return AddOne(p, p.a.data<T>(), p.b.data<T>(), next);
    const Tensor a = p.a.Sliced(rank - 1, 0, 1).Sliced(rank - 2, 0, 1);
    const Tensor b = p.b.Sliced(rank - 1, 0, 1).Sliced(rank - 2, 0, 1);
    ForEachRun({&a, &b}, [&](Dims offsets, Dims steps, int64_t length) {
      for (int64_t i = 0; i < length; ++i, next += int64_t{p.m} * p.n) {
        AddOne(p, a.data<T>() + offsets[0] + i * steps[0],
               b.data<T>() + offsets[1] + i * steps[1], next);
      }
    });
  });
}

void MirrorUpperTriangle(Tensor& square) {
  const int64_t n = square.dim(0);
  VisitAmong<double, float>(square.dtype(), [&]<typename T>() {
    T* x = square.mutable_data<T>();
    for (int64_t i = 1; i < n; ++i) {
      for (int64_t j = 0; j < i; ++j) x[i * n + j] = x[j * n + i];
    }
  });
}

absl::StatusOr<Tensor> Multiply(const Tensor& a, const Tensor& b,
                                const Shape& shape) {
  ASSIGN_OR_RETURN(Tensor result, Tensor::Zeros(a.dtype(), shape));
  if (a.size() == 0 || b.size() == 0) return result;
  ASSIGN_OR_RETURN(const Product product, Prepare(a, b));
  AddProduct(product, result);
  if (product.IsGram()) MirrorUpperTriangle(result);
  return result;
}

// A product over rows. State: the sum so far; float32 blocks add up in float64.
class ProductSum : public FixedCombiner {
 public:
  ProductSum(Tensor zeros, DType dtype)
      : FixedCombiner({std::move(zeros)}), dtype_(dtype) {}

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    if (inputs[0].size() == 0 || inputs[1].size() == 0) return absl::OkStatus();
    if (dtype_ == DType::kFloat32) {
      ASSIGN_OR_RETURN(const Tensor block,
                       Multiply(inputs[0], inputs[1], part(0).shape()));
      Add(block);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const Product product, Prepare(inputs[0], inputs[1]));
    if (!product.IsGram()) {
      AddProduct(product, part(0));
      return absl::OkStatus();
    }
    if (!triangle_) {
      ASSIGN_OR_RETURN(triangle_, Tensor::Zeros(dtype_, part(0).shape()));
    }
    AddProduct(product, *triangle_);
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> TakeState() override {
    if (triangle_) {
      MirrorUpperTriangle(*triangle_);
      Add(*triangle_);
    }
    return FixedCombiner::TakeState();
  }

  absl::StatusOr<Tensors> Finalize() override {
    ASSIGN_OR_RETURN(Tensors state, TakeState());
    if (dtype_ != DType::kFloat32) return state;
    ASSIGN_OR_RETURN(Tensor narrow, Tensor::Allocate(dtype_, state[0].shape()));
    std::ranges::transform(state[0].elements<double>(),
                           narrow.mutable_data<float>(),
                           [](double x) { return static_cast<float>(x); });
    return Tensors{narrow};
  }

 private:
  void MergeChecked(absl::Span<const Tensor> state) override { Add(state[0]); }

  void Add(const Tensor& addend) {
    VisitAmong<double, float, int64_t>(addend.dtype(), [&]<typename T>() {
      using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
      Wide* sum = part(0).mutable_data<Wide>();
      for (T x : addend.elements<T>()) *sum++ += x;
    });
  }

  const DType dtype_;
  // Gram blocks gather here, so that they are mirrored once and not each time.
  std::optional<Tensor> triangle_;
};

absl::StatusOr<std::unique_ptr<Combiner>> MakeProductSum(
    const OpCall&, absl::Span<const TensorType> outputs) {
  const DType dtype = outputs[0].dtype;
  ASSIGN_OR_RETURN(Tensor zeros,
                   Tensor::Zeros(IsFloat(dtype) ? DType::kFloat64 : dtype,
                                 outputs[0].shape));
  return std::make_unique<ProductSum>(std::move(zeros), dtype);
}

}  // namespace

void AddMatmulKernel(KernelTable& kernels) {
  // Blocks run in parallel. Threads within one would also change the rounding.
  openblas_set_num_threads(1);
  kernels["matmul"] = {
      .run =
          [](const KernelCall& call) {
            return OneOutput(Multiply(call.inputs[0], call.inputs[1],
                                      call.outputs[0].shape));
          },
      .combiner = MakeProductSum,
  };
}

}  // namespace insitu
