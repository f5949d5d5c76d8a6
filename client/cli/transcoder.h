#ifndef CLIENT_CLI_TRANSCODER_H_
#define CLIENT_CLI_TRANSCODER_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace insitu::cli {

// Converts between two of iconv's encodings.
class Transcoder {
 public:
  Transcoder(const char* from, const char* to);

  // Fails on bytes that are not of the encoding.
  std::optional<std::string> Convert(std::string_view bytes);

 private:
  std::shared_ptr<void> converter_;
};

}  // namespace insitu::cli

#endif  // CLIENT_CLI_TRANSCODER_H_
