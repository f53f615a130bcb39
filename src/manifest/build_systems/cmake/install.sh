#!/bin/bash
cmake --install "$BUILD_DIR"
