local versions = require "versions"

local package = versions.Package(versions.Version "1.4.2")
package.on_release:Add(function(name) print("released " .. name) end)
package.version.minor = 5
package:release()
assert(package.version:matches "^1.5")
