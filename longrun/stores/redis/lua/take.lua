-- The bucket's half of `Rate.take`, here to be atomic. Python works out the figures from the reply.
-- Stored and returned: tokens spent, since when, tokens spent before this step, now, a nonce.
local cost, capacity, per_second, period, window, now, nonce = struct.unpack('<ddddddc8', ARGV[1])
local stored = redis.call('GET', KEYS[1])
if stored and string.sub(stored, -8) == nonce then return stored end

local slack = 86400 -- Under a test's clock, the server's expiry only cleans up.
if now < 0 then
  local time = redis.call('TIME')
  now, slack = time[1] + time[2] / 1000000, 0.01
end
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

local full_in = window == 0 and after / per_second or since + period - now
stored = struct.pack('<ddddc8', after, since, spent, now, nonce)
redis.call('SET', KEYS[1], stored, 'PX', string.format('%d', (full_in + slack) * 1000 + 1))
return stored
