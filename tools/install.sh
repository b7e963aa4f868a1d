#!/bin/sh
# Install a program from the system's packages, unless it is there: tools/install.sh espeak-ng
set -eu
command -v "$1" >/dev/null && exit
as_root=$([ "$(id -u)" = 0 ] || echo sudo)
echo "Installing $1, which is not on PATH." >&2
if command -v apt-get >/dev/null; then
    $as_root apt-get update -qq
    $as_root apt-get install -y -qq "$1"
elif command -v dnf >/dev/null; then
    $as_root dnf install -y -q "$1"
elif command -v pacman >/dev/null; then
    $as_root pacman -S --noconfirm "$1"
elif command -v brew >/dev/null; then
    brew install "$1"
else
    echo "Install $1 with your system's package manager, and run this again." >&2
    exit 2
fi
