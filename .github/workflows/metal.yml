# This workflow passes actionlint. It has never been run.
name: Metal

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  mlx:
    runs-on: macos-15 # arm64
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install --editable '.[dev]'
      - name: Require Metal, without which MLX would run on the CPU
        run: python -c 'import mlx.core as mx; assert mx.metal.is_available() and mx.default_device() == mx.gpu'
      - run: python -m pytest -k mlx
