# shellcheck shell=bash
# Installs conda environments into the cache folder. Source it.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

micromamba_version=2.3.3-0
micromamba_sha256=9496f94a8b78c536573c93d946ec9bba74bd9ff79ee55aaa4b546e30db8f511b
micromamba_releases=https://github.com/mamba-org/micromamba-releases/releases/download

# conda_environment NAME FILE: prints the prefix that FILE describes, installing it if needed.
conda_environment() {
  local key
  key=$(digest <"$2")
  provide "$cache/$1-$key" "$key" locked "$cache/conda.lock" create_environment "$cache/$1-$key" "$2"
  echo "$cache/$1-$key"
}

create_environment() {
  local installer settings home=$cache/conda/home
  installer=$(find_installer)
  say "installing $(basename "$2") into $1 with $(basename "$installer")"
  # The installers keep lists and packages under HOME, so they get one inside the cache. The
  # user's settings for mirrors and proxies still apply.
  mkdir -p "$home"
  for settings in .condarc .mambarc .netrc; do
    if [[ -f ${HOME:-}/$settings ]]; then ln -sfn "$HOME/$settings" "$home/$settings"; fi
  done
  local command=(env create)
  if [[ $installer == */micromamba ]]; then
    command=(create --root-prefix "$cache/conda" --override-channels --channel conda-forge)
  fi
  HOME=$home XDG_CACHE_HOME=$home/.cache XDG_DATA_HOME=$home/.local/share \
    CONDA_PKGS_DIRS=$cache/conda/pkgs CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$installer" "${command[@]}" --prefix "$1" --file "$2"
}

find_installer() {
  local name folder=$cache/micromamba-$micromamba_version
  for name in micromamba mamba conda; do
    if type -P "$name"; then return; fi
  done
  provide "$folder" "$micromamba_sha256" fetch_micromamba "$folder"
  echo "$folder/micromamba"
}

# INSITU_MICROMAMBA_URL names a mirror of the same file.
fetch_micromamba() {
  local url=${INSITU_MICROMAMBA_URL:-$micromamba_releases/$micromamba_version/micromamba-linux-64}
  local remedy="put micromamba, mamba or conda on PATH" download=$1/download
  say "fetching $url"
  mkdir -p "$1"
  if type -P curl >/dev/null; then
    curl --fail --location --retry 3 --connect-timeout 30 --progress-bar --output "$download" "$url"
  elif type -P wget >/dev/null; then
    wget --tries 3 --timeout 30 --no-hsts --output-document "$download" "$url"
  else
    die "needs curl or wget to fetch micromamba; or $remedy"
  fi || die "could not fetch micromamba; $remedy"
  if [[ $(sha256sum <"$download") != "$micromamba_sha256 "* ]]; then
    rm "$download"
    die "the download has the wrong checksum; $remedy"
  fi
  chmod +x "$download"
  mv "$download" "$1/micromamba"
}
