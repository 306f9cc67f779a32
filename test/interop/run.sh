#!/usr/bin/env bash
# Runs SASY's own Python SDK against `forebear serve`. Needs Python 3.11 or newer, openssl and a built dist/.
set -euo pipefail
cd "$(dirname "$0")/../.."

requirement="sasy[langchain]==0.5.1"
venv=.cache/interop-venv
if [[ "$(cat "$venv/installed" 2>/dev/null)" != "$requirement" ]]; then
  "${PYTHON:-python3}" -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "$requirement"
  echo "$requirement" >"$venv/installed"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
node_modules/.bin/buf build --as-file-descriptor-set --output "$work/descriptors.binpb"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=localhost \
  -addext "subjectAltName=DNS:localhost,IP:127.0.0.1" -out "$work/server.crt" -keyout "$work/server.key" 2>/dev/null

# The SDK reads an engine's address and key from the environment, .env and ~/.sasy. It must find none of the user's.
root=$PWD
node=$(node -p process.execPath)
cd "$work"
env -i HOME="$work" NODE="$node" FOREBEAR="$root/dist/cli/main.js" PYTHONDONTWRITEBYTECODE=1 \
  "$root/$venv/bin/python" -m unittest discover --verbose --start-directory "$root/test/interop" "$@"
