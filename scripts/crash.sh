#!/usr/bin/env bash
# Kills commands at 100 random moments, fills a disk, harms files, and checks that nothing is lost.
set -euo pipefail
cd "$(dirname "$0")/.."
make setup
exec .venv/bin/pytest tests/flows/test_crashes.py tests/storage/test_accidents.py --slow --dense --kills "${1:-100}"
