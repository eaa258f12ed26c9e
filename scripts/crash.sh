#!/usr/bin/env bash
# Kills ingests, retrains and promotions at 100 random moments, fills a disk, and checks that nothing is lost.
set -euo pipefail
cd "$(dirname "$0")/.."
make setup
exec .venv/bin/pytest tests/flows/test_crashes.py --kills "${1:-100}"
