-- A pool is a sorted set of holders, by the end of their leases.
local pool, action, holder, lease = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3])
if action == 'release' then return redis.call('ZREM', pool, holder) end

local now, slack = tonumber(ARGV[4]), 86400
if not now then
  local time = redis.call('TIME')
  now, slack = time[1] + time[2] / 1000000, 60
end
if action == 'hold' then redis.call('ZREMRANGEBYSCORE', pool, '-inf', now) end
if not redis.call('ZSCORE', pool, holder) then
  if action == 'renew' or redis.call('ZCARD', pool) >= tonumber(ARGV[5]) then return 0 end
end
redis.call('ZADD', pool, now + lease, holder)
if redis.call('TTL', pool) < lease + slack then
  redis.call('EXPIRE', pool, string.format('%d', lease + slack + 1))
end
return 1
