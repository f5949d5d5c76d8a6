// The flags of `insitu local`.
#ifndef CLIENT_CLI_LOCAL_FLAGS_H_
#define CLIENT_CLI_LOCAL_FLAGS_H_

#include "CLI/CLI.hpp"
#include "client/cli/commands.h"
#include "client/cli/flag_forms.h"

namespace insitu::cli {

inline void AddLocalFlags(CLI::App& local, LocalOptions& options) {
  AddRepeated(local, "SITE", "SITE[:DATASET=FILE]",
              "A site, with one of its CSV, Parquet or Arrow files",
              ParseSiteFile, options.files);
  local.add_option("--pool", options.pool, "The number of pool workers")
      ->check(CLI::Range(0, 256));
  local
      .add_option("--pool-root", options.pool_roots,
                  "A folder that the pool may read and write; may repeat")
      ->check(CLI::ExistingDirectory)
      ->allow_extra_args(false)
      ->needs("--pool");
  local.callback([&options] {
    if (options.files.empty() && options.pool == 0) {
      throw CLI::RequiredError("SITE or --pool");
    }
  });
  AddList(local, "--columns", "NAME",
          "The columns' names, if the files have no header", options.columns);
  AddList(local, "--missing", "TEXT", "Further spellings of a missing cell",
          options.missing);
  local.add_option("--mode", options.mode, "What may leave a site")
      ->check(CLI::IsMember({"aggregate", "approved", "public"}))
      ->capture_default_str();
  local.add_option("--min-rows", options.min_rows,
                   "The fewest rows behind a result");
  local.add_option("--min-cell", options.min_cell,
                   "The fewest non-zero rows in a column or a group");
  AddList(local, "--allow", "PERMISSION", "Such as models or extremes",
          options.allow);
  local.add_option("--threads", options.threads, "Each worker's threads");
  local.add_option("--port", options.port, "The coordinator's; 0 picks one")
      ->check(CLI::Range(0, 65535));
  local
      .add_option("--status-port", options.status_port,
                  "Serve the status page there, to any user of this machine")
      ->check(CLI::Range(1, 65535));
  local.add_flag("--tls", options.tls,
                 "Use mutual TLS with throwaway certificates, not plain text");
  local.footer(
      "Example: insitu local north:visits=north.csv south:visits=south.csv "
      "--allow models");
}

}  // namespace insitu::cli

#endif  // CLIENT_CLI_LOCAL_FLAGS_H_
