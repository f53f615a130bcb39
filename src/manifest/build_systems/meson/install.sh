#!/bin/bash
PYTHONDONTWRITEBYTECODE=1 meson install -C "$BUILD_DIR" --no-rebuild
rm -rf "$BUILD_DIR/meson-logs/install-log.txt"
