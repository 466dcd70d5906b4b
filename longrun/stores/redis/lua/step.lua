-- What every script begins with. ARGV holds the clocks, the step's arguments, and any raw bytes.
local call, step = redis.call, cmsgpack.unpack(ARGV[2])
local time = call('TIME')
local tick = time[1] * 1000000 + time[2]
-- A test may bring its own clocks. The server's expiry then only cleans up, a day late.
local now, lease_now, slack = tick / 1000000, tick / 1000000, 1
if ARGV[1] ~= '' then
  local own_now, own_lease_now = cmsgpack.unpack(ARGV[1])
  now, lease_now, slack = own_now, own_lease_now or lease_now, 86400
end

local function ttl(seconds) return string.format('%d', (math.max(seconds, 0) + slack) * 1000) end

local function outlive(key, seconds)
  if call('PTTL', key) < (seconds + slack) * 1000 then call('PEXPIRE', key, ttl(seconds * 1.1)) end
end

-- A full server refuses only a script's first write, and never a removal.
local function go_on_if_full() call('ZREM', KEYS[1], '') end
