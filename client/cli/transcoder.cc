#include "client/cli/transcoder.h"

#include <iconv.h>

#include <cstdint>

namespace insitu::cli {
namespace {

// No text grows by more between Unicode's encodings.
constexpr size_t kMaxGrowth = 4;

}  // namespace

Transcoder::Transcoder(const char* from, const char* to) {
  iconv_t opened = iconv_open(to, from);
  if (reinterpret_cast<intptr_t>(opened) == -1) return;
  converter_.reset(opened, [](iconv_t each) { iconv_close(each); });
}

std::optional<std::string> Transcoder::Convert(std::string_view bytes) {
  if (converter_ == nullptr) return std::nullopt;
  std::string converted(kMaxGrowth * bytes.size(), '\0');
  char* in = const_cast<char*>(bytes.data());  // iconv only reads it.
  char* out = converted.data();
  size_t in_left = bytes.size();
  size_t out_left = converted.size();
  if (in_left > 0) iconv(converter_.get(), &in, &in_left, &out, &out_left);
  if (in_left > 0) return std::nullopt;
  converted.resize(converted.size() - out_left);
  return converted;
}

}  // namespace insitu::cli
