--- Sells at the catalog's price, and walks there.
---@param request Host.Request
---@return Host.Offer.Input
function quote(request)
  usage:count()
  local cents = catalog:price(request.item)
  return { Price = { cents = cents, delivery = request.to:length() * 600 } }
end
