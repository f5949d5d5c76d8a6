#include "server/runtime/trace/element_arithmetic.h"

#include <cmath>
#include <compare>

namespace insitu::tracing {
namespace {

// Up to here, float32 holds every integer.
constexpr int64_t kMaxExactInFloat = 1 << 24;

Element Truth(bool value) { return {.factor = value}; }

std::optional<Element> Multiple(int64_t factor, bool per_row) {
  if (per_row && factor < 0) return std::nullopt;
  return Element{factor, per_row && factor != 0};
}

std::optional<std::strong_ordering> Order(Element a, Element b) {
  if (a.per_row == b.per_row) return a.factor <=> b.factor;
  if (a.per_row && a.factor * kMinTracedRows > b.factor) {
    return std::strong_ordering::greater;
  }
  if (b.per_row && b.factor * kMinTracedRows > a.factor) {
    return std::strong_ordering::less;
  }
  return std::nullopt;
}

std::optional<Element> Compare(std::string_view op, Element a, Element b) {
  const std::optional<std::strong_ordering> order = Order(a, b);
  if (!order) return std::nullopt;
  if (op == "Equal") return Truth(std::is_eq(*order));
  if (op == "Less") return Truth(std::is_lt(*order));
  if (op == "LessOrEqual") return Truth(std::is_lteq(*order));
  if (op == "Greater") return Truth(std::is_gt(*order));
  if (op == "GreaterOrEqual") return Truth(std::is_gteq(*order));
  if (op == "Min") return std::is_lt(*order) ? a : b;
  if (op == "Max") return std::is_lt(*order) ? b : a;
  return std::nullopt;
}

std::optional<Element> Combine(std::string_view op, Element a, Element b) {
  const bool per_row = a.per_row || b.per_row;
  int64_t result = 0;
  if (op == "Add" || op == "Sub") {
    if (a.per_row != b.per_row && a.factor != 0 && b.factor != 0) {
      return std::nullopt;
    }
    const bool overflow =
        op == "Add" ? __builtin_add_overflow(a.factor, b.factor, &result)
                    : __builtin_sub_overflow(a.factor, b.factor, &result);
    return overflow ? std::nullopt : Multiple(result, per_row);
  }
  if (op == "Mul") {
    if ((a.per_row && b.per_row) ||
        __builtin_mul_overflow(a.factor, b.factor, &result)) {
      return std::nullopt;
    }
    return Multiple(result, per_row);
  }
  if (op == "Div") {
    if (b.factor <= 0 || (b.per_row && !a.per_row) ||
        (per_row && a.factor % b.factor != 0)) {
      return std::nullopt;
    }
    return Multiple(a.factor / b.factor, a.per_row && !b.per_row);
  }
  if (op == "Mod") {
    // In this range both kinds of remainder agree, and are exact.
    if (per_row || a.factor < 0 || a.factor > INT32_MAX || b.factor <= 0) {
      return std::nullopt;
    }
    return Element{a.factor % b.factor};
  }
  if (op == "And") return Truth(a.factor != 0 && b.factor != 0);
  if (op == "Or") return Truth(a.factor != 0 || b.factor != 0);
  // ONNX Runtime's vector code for these is wrong on some wider integers.
  if ((op == "Min" || op == "Max") &&
      !(Fits(a, DType::kInt32) && Fits(b, DType::kInt32))) {
    return std::nullopt;
  }
  return Compare(op, a, b);
}

// Enough to scale an image's size.
std::optional<Element> EvaluateReal(std::string_view op,
                                    absl::Span<const Element> operands) {
  const float x = operands[0].real;
  if (op == "Floor") return Element{.real = std::floor(x)};
  if (op == "Ceil") return Element{.real = std::ceil(x)};
  if (op == "Mul" && operands.size() == 2) {
    return Element{.real = x * operands[1].real};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Element> Evaluate(std::string_view op, DType dtype,
                                absl::Span<const Element> operands) {
  if (dtype == DType::kFloat32) return EvaluateReal(op, operands);
  const Element x = operands[0];
  if (operands.size() == 2) return Combine(op, x, operands[1]);
  if (op == "Where" && operands.size() == 3) {
    return operands[x.factor != 0 ? 1 : 2];
  }
  if (op == "Not") return Truth(x.factor == 0);
  if (op == "Abs" && x.factor >= 0) return x;
  if (op == "Neg" || op == "Abs") return Combine("Sub", {}, x);
  return std::nullopt;
}

std::optional<Element> Convert(Element element, DType from, DType to) {
  if (from == to) return element;
  if (from == DType::kFloat32) {
    if (to == DType::kBool || !(std::abs(element.real) <= kMaxExactInFloat)) {
      return std::nullopt;
    }
    return Element{static_cast<int64_t>(element.real)};
  }
  if (to == DType::kBool) return Truth(element.factor != 0);
  if (to != DType::kFloat32) return element;
  if (element.per_row) return std::nullopt;
  return Element{.real = static_cast<float>(element.factor)};
}

bool Fits(Element element, DType dtype) {
  const int64_t rows = element.per_row ? kMaxTracedRows : 1;
  if (dtype == DType::kInt64) return element.factor <= INT64_MAX / rows;
  if (dtype == DType::kInt32) {
    return element.factor >= INT32_MIN && element.factor <= INT32_MAX / rows;
  }
  return dtype == DType::kBool || dtype == DType::kFloat32;
}

}  // namespace insitu::tracing
