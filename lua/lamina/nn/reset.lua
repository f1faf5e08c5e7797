-- For a layer's reset: uniform values of the given deviation, or within 1 / sqrt(fan_in) of 0.
return function(layer, deviation, fan_in)
  local bound = deviation and deviation * math.sqrt(3) or 1 / math.sqrt(fan_in)
  for _, parameter in ipairs((layer:parameters())) do
    parameter:uniform(-bound, bound)
  end
  return layer
end
