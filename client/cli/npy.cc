#include "client/cli/npy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/elements.h"
#include "client/cli/text.h"
#include "client/cli/transcoder.h"
#include "client/cpp/lazy/read_file.h"
#include "common/base/errors.h"

namespace insitu::cli {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kNpyAlignment = 64;
constexpr int64_t kUtf32Bytes = 4;

constexpr std::array<std::pair<std::string_view, DType>, 14> kNpyCodes = {{
    {"b1", DType::kBool},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUint8},
    {"u2", DType::kUint16},
    {"u4", DType::kUint32},
    {"u8", DType::kUint64},
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"c8", DType::kComplex64},
    {"c16", DType::kComplex128},
}};

struct NpyHeader {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

// Reads the one Python literal that the format allows:
// {'descr': '<f8', 'fortran_order': False, 'shape': (2, 3), }
class NpyHeaderReader {
 public:
  explicit NpyHeaderReader(std::string_view text) : rest_(text) {}

  absl::StatusOr<NpyHeader> Read() {
    if (!Take("{")) return Malformed();
    while (!Take("}")) {
      const std::optional<std::string_view> key = TakeString();
      if (!key || !Take(":")) return Malformed();
      RETURN_IF_ERROR(ReadEntry(*key));
      if (!Take(",") && !rest_.starts_with('}')) return Malformed();
    }
    if (!absl::StripAsciiWhitespace(rest_).empty() || !header_.descr ||
        !header_.fortran_order || !header_.shape) {
      return Malformed();
    }
    return header_;
  }

 private:
  static absl::Status Malformed() {
    return PlanError("its header is malformed");
  }

  bool Take(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  std::optional<std::string_view> TakeString() {
    const char quote = Take("'") ? '\'' : Take("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) return std::nullopt;
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  absl::Status ReadEntry(std::string_view key) {
    if (key == "descr" && !header_.descr) {
      if (Take("[")) {
        return PlanError("it holds records; save each field as a plain array");
      }
      header_.descr = TakeString();
      return absl::OkStatus();
    }
    if (key == "fortran_order" && !header_.fortran_order) {
      header_.fortran_order = Take("True");
      return *header_.fortran_order || Take("False") ? absl::OkStatus()
                                                     : Malformed();
    }
    if (key != "shape" || header_.shape || !Take("(")) return Malformed();
    Shape& shape = header_.shape.emplace();
    while (!Take(")")) {
      const std::string_view digits =
          rest_.substr(0, rest_.find_first_not_of("0123456789"));
      if (digits.empty()) return Malformed();
      if (!absl::SimpleAtoi(digits, &shape.emplace_back())) {
        return PlanError("its shape has a length beyond 64 bits");
      }
      rest_.remove_prefix(digits.size());
      Take("L");  // Python 2 wrote one.
      if (!Take(",") && !rest_.starts_with(')')) return Malformed();
    }
    return CheckShapeLimits(shape);
  }

  std::string_view rest_;
  NpyHeader header_;
};

// Leaves the elements in `bytes`.
absl::StatusOr<NpyHeader> TakeNpyHeader(std::string_view& bytes) {
  if (bytes.starts_with("PK")) {
    return PlanError(
        "it is a zip archive, such as .npz; save one array with numpy.save");
  }
  if (!absl::ConsumePrefix(&bytes, kNpyMagic)) {
    return PlanError("it is not a .npy file; write one with numpy.save");
  }
  auto cut_short = [] { return PlanError("it is cut short in its header"); };
  if (bytes.size() < 2) return cut_short();
  const int version = static_cast<uint8_t>(bytes[0]);
  if (version < 1 || version > 3) {
    return PlanError("it has format version ", version, ", not 1, 2 or 3");
  }
  bytes.remove_prefix(2);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  if (bytes.size() < length_bytes) return cut_short();
  std::memcpy(&length, bytes.data(), length_bytes);
  bytes.remove_prefix(length_bytes);
  if (bytes.size() < length) return cut_short();
  const std::string_view text = bytes.substr(0, length);
  bytes.remove_prefix(length);
  return NpyHeaderReader(text).Read();
}

struct NpyElement {
  DType dtype = DType::kString;
  int64_t bytes = 0;
  bool is_big_endian = false;
  bool is_unicode = false;
};

absl::StatusOr<NpyElement> ParseDescr(std::string_view descr) {
  std::string_view code = descr;
  NpyElement element = {.is_big_endian = code.starts_with('>')};
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.starts_with('O')) {
    return PlanError(
        "it holds pickled Python objects, which are never read; for text, "
        "save array.astype(str)");
  }
  for (const auto& [known, dtype] : kNpyCodes) {
    if (code != known) continue;
    element.dtype = dtype;
    element.bytes = SizeOf(dtype);
    return element;
  }
  element.is_unicode = code.starts_with('U');
  int32_t length = 0;
  if (code.find_first_of("US") != 0 ||
      !absl::SimpleAtoi(code.substr(1), &length) || length < 1) {
    return PlanError("its dtype `", descr,
                     "` is no boolean, string, or number of up to 64 bits");
  }
  element.bytes = length * (element.is_unicode ? kUtf32Bytes : 1);
  return element;
}

absl::Status FillStrings(const NpyElement& element, std::string_view bytes,
                         Tensor& tensor) {
  Transcoder decoder(element.is_big_endian ? "UTF-32BE" : "UTF-32LE", "UTF-8");
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const std::string_view cell =
        bytes.substr(i * element.bytes, element.bytes);
    std::optional<std::string> text =
        element.is_unicode ? decoder.Convert(cell) : std::string(cell);
    if (!text) return PlanError("string ", i, " is not valid Unicode");
    text->resize(text->find_last_not_of('\0') + 1);
    tensor.mutable_data<std::string>()[i] = *std::move(text);
  }
  return absl::OkStatus();
}

void FillNumbers(const NpyElement& element, std::string_view bytes,
                 Tensor& tensor) {
  if (element.dtype == DType::kBool) {
    std::ranges::copy(bytes, tensor.mutable_data<bool>());
    return;
  }
  char* out = tensor.mutable_data<char>();
  std::memcpy(out, bytes.data(), bytes.size());
  if (!element.is_big_endian) return;
  const bool is_complex =
      element.dtype == DType::kComplex64 || element.dtype == DType::kComplex128;
  const size_t word = element.bytes / (is_complex ? 2 : 1);
  for (size_t at = 0; at < bytes.size(); at += word) {
    std::reverse(out + at, out + at + word);
  }
}

absl::StatusOr<Tensor> ParseNpy(std::string_view bytes) {
  ASSIGN_OR_RETURN(const NpyHeader header, TakeNpyHeader(bytes));
  ASSIGN_OR_RETURN(const NpyElement element, ParseDescr(*header.descr));
  Shape stored = *header.shape;
  const int64_t count = ElementCount(stored);
  if (std::ssize(bytes) / element.bytes < count) {
    return PlanError("it is cut short: ", bytes.size(),
                     " bytes do not fill the shape ", ShapeText(stored));
  }
  if (std::ssize(bytes) > count * element.bytes) {
    return PlanError("it has more bytes than its shape ", ShapeText(stored),
                     " takes; a file holds one array");
  }
  if (*header.fortran_order) std::ranges::reverse(stored);
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(element.dtype, stored));
  if (element.dtype == DType::kString) {
    RETURN_IF_ERROR(FillStrings(element, bytes, tensor));
  } else {
    FillNumbers(element, bytes, tensor);
  }
  if (!*header.fortran_order) return tensor;
  Shape reversed(stored.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return tensor.Permuted(reversed).Contiguous();
}

std::string NpyStart(std::string_view code, const Shape& shape) {
  std::string header = absl::StrCat(
      "{'descr': '<", code, "', 'fortran_order': False, 'shape': (",
      absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  const size_t used = kNpyMagic.size() + 4 + header.size() + 1;
  header.append(-used % kNpyAlignment, ' ') += '\n';
  const std::array<char, 4> version_and_length = {
      1, 0, static_cast<char>(header.size()),
      static_cast<char>(header.size() >> 8)};
  return absl::StrCat(kNpyMagic, std::string_view(version_and_length.data(), 4),
                      header);
}

absl::StatusOr<std::string> StringsToNpy(const Tensor& tensor) {
  Transcoder encoder("UTF-8", "UTF-32LE");
  std::vector<std::string> cells;
  size_t width = kUtf32Bytes;
  for (const std::string& text : tensor.elements<std::string>()) {
    std::optional<std::string> cell = encoder.Convert(text);
    if (!cell || text.ends_with('\0')) {
      return absl::UnimplementedError("NumPy's strings cannot hold these");
    }
    width = std::max(width, cell->size());
    cells.push_back(*std::move(cell));
  }
  std::string bytes =
      NpyStart(absl::StrCat("U", width / kUtf32Bytes), tensor.shape());
  for (const std::string& cell : cells) {
    bytes.append(cell).append(width - cell.size(), '\0');
  }
  return bytes;
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(const std::string& file) {
  // The file and its tensor are in memory together.
  ASSIGN_OR_RETURN(const std::string bytes,
                   sdk::internal::ReadFile(file, Tensor::SpareBytes() / 2));
  absl::StatusOr<Tensor> tensor = ParseNpy(bytes);
  RETURN_IF_ERROR(WithPrefix(tensor.status(), file));
  return tensor;
}

absl::StatusOr<std::string> ToNpy(const Tensor& tensor) {
  ASSIGN_OR_RETURN(const Tensor plain, WithNumpyType(tensor));
  if (plain.dtype() == DType::kString) return StringsToNpy(plain);
  const auto* entry = std::ranges::find(
      kNpyCodes, plain.dtype(), &std::pair<std::string_view, DType>::second);
  return NpyStart(entry->first, plain.shape())
      .append(plain.data<char>(), plain.ByteSize());
}

}  // namespace insitu::cli
