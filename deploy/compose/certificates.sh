#!/bin/sh
# Makes the CA, an identity in each folder /identities/ROLE/NAME, and the status page's password.
# What exists is kept, so it can run at every start. `--revoke NAME` also revokes that member.
set -eu

ca=/authority/ca
daemons_user=10001:10001
# Certificates last 365 days.
renew_after_days=270

# It appears whole or not at all, so an interrupted run leaves nothing in the way.
make_authority() {
  rm -rf "$ca.new"
  insitu pki init "$ca.new" --name "insitu on Compose" >/dev/null
  mv "$ca.new" "$ca"
  echo "Made the CA."
}

# has_certificate FOLDER: whether it has a key, and a certificate from this CA.
has_certificate() {
  [ -f "$1/key.pem" ] && [ -f "$1/cert.pem" ] && cmp -s "$1/ca.pem" "$ca/ca.pem"
}

# issue FOLDER ROLE NAME: keeps the folder's key, if it has one.
issue() {
  if [ "$2" = coordinator ]; then
    insitu pki request "$1" --role "$2" --name="$3" --host "$3" --host localhost --host 127.0.0.1
  else
    insitu pki request "$1" --role "$2" --name="$3"
  fi >/dev/null && insitu pki sign "$1/request.pem" --ca "$ca" --role "$2" --name="$3"
}

# A running daemon follows its folder, and must not see half a file.
replace() {
  cat >"$1.new"
  mv "$1.new" "$1"
}

if [ $# -ne 0 ] && { [ $# -ne 2 ] || [ "$1" != --revoke ]; }; then
  echo "usage: docker compose run --rm certificates [--revoke NAME]" >&2
  exit 2
fi
[ -d "$ca" ] || make_authority
[ $# -eq 0 ] || insitu pki revoke --ca "$ca" --name="$2"

for folder in /identities/*/*; do
  name=${folder##*/}
  role=$(basename "${folder%/*}")
  if ! has_certificate "$folder"; then
    issue "$folder" "$role" "$name"
  elif [ -n "$(find "$folder/cert.pem" -mtime "+$renew_after_days")" ]; then
    # A revoked member is refused here, which must not keep the others from starting.
    issue "$folder" "$role" "$name" || echo "The certificate of $name was not renewed." >&2
  fi
  cmp -s "$ca/crl.pem" "$folder/crl.pem" || replace "$folder/crl.pem" <"$ca/crl.pem"
  if [ "$role" = coordinator ] && [ ! -s "$folder/status-password" ]; then
    (umask 077 && head -c 18 /dev/urandom | base64 | tr +/ xy | replace "$folder/status-password")
  fi
  chown -R "$daemons_user" "$folder"
done
echo "Every member has its identity, and the CA's newest revocation list."
