--- Sells anything at the price of the cheapest item, to new clients only.
---@param request Host.Request
---@return Host.Offer.Input
function quote(request)
  if not request.client:matches(">=2") then
    return { Refused = "version " .. tostring(request.client) .. " is too old" }
  end
  local cheapest = math.maxinteger
  for item in catalog:items() do
    usage:count()
    cheapest = math.min(cheapest, catalog:price(item))
  end
  local distance = (request.to - 2 * Host.Vec2(0, 2)):length()
  return { Price = { cents = cheapest, delivery = distance * 60 } }
end
