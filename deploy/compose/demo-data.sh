#!/bin/sh
# Puts each site's part of the demo's table into /sites/NAME, unless it is there.
set -eu

for site in east north south; do
  # A file that is left alone keeps its version, so running jobs go on.
  [ -f "/sites/$site/$site.csv" ] && continue
  [ -d /tmp/parts ] || python /examples/poisson_regression.py --write-sites /tmp/parts
  cp "/tmp/parts/$site.csv" "/sites/$site/.new"
  mv "/sites/$site/.new" "/sites/$site/$site.csv"
  echo "Wrote $site.csv."
done
