package main

import _ "github.com/harken/harken/internal/testing/testdriver" // follows HARKEN_TEST_DRIVER
