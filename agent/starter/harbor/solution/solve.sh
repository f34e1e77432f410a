#!/usr/bin/env bash
set -euo pipefail

cp /solution/main.rs /app/program/src/main.rs
