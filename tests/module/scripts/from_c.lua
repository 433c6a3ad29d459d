-- A module in C, beside one in Rust.
local guest, versions = require "guest", require "versions"
print(guest.Math.Hypot(3, versions.Version("4.0.0").major))
print(pcall(guest.Math.Hypot, 3, versions.Version "4.0.0"))
