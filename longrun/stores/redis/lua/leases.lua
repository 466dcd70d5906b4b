-- A sorted set of holders, by the end of their leases: a pool, or the jobs that may be resumed.
local set, action, holder, lease, grace, size = KEYS[1], unpack(step)
if action == 'lapsed' then return call('ZRANGEBYSCORE', set, '-inf', lease_now) end
if action == 'release' then return call('ZREM', set, holder) end
if action == 'hold' then
  call('ZREMRANGEBYSCORE', set, '-inf', lease_now)
  if call('ZCARD', set) >= size and not call('ZSCORE', set, holder) then return false end
end
go_on_if_full()
call('ZADD', set, ({ add = 'NX', renew = 'XX' })[action] or 'CH', lease_now + lease, holder)
outlive(set, lease + grace)
return true
