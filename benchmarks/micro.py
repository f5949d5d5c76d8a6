"""Google Benchmark's cases for the kernels and the planner. It takes that library's flags."""

import os
import sys

if __name__ == "__main__":
    os.execvp("insitu-microbenchmarks", ["insitu-microbenchmarks", *sys.argv[1:]])
