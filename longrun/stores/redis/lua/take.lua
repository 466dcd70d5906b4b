-- The bucket's half of `Rate.take`, here to be atomic. Python works out the figures from the reply.
-- Stored and returned: tokens spent, since when, tokens spent before this step, now, a nonce.
local buckets = {}
for at, key in ipairs(KEYS) do
  local cost, capacity, per_second, period, window, nonce = struct.unpack('<dddddc8', ARGV[2 + at])
  local stored = call('GET', key)
  if not stored or string.sub(stored, -8) ~= nonce then
    local spent, since = 0, now
    if stored then spent, since = struct.unpack('<dd', stored) end
    if since > now then since = now end
    if spent > capacity then spent = math.floor(capacity) end
    if window == 0 then
      spent, since = math.max(0, spent - (now - since) * per_second), now
    elseif spent == 0 or now - since >= period - 0.000001 then
      spent, since = 0, now
    end
    local after = capacity - spent - cost >= 0 and spent + cost or spent
    stored = struct.pack('<ddddc8', after, since, spent, now, nonce)
    call('SET', key, stored, 'PX', ttl(window == 0 and after / per_second or since + period - now))
  end
  buckets[at] = stored
  if capacity - struct.unpack('<d', stored, 17) - cost < 0 then break end
end
return buckets
