#!/usr/bin/env lua
local x = 1
error("here")
