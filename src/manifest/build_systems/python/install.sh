#!/bin/bash
# The build has left its wheel under $PREFIX.
