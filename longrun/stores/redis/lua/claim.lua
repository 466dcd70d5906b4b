local request, max_running = cmsgpack.unpack(ARGV[2]), tonumber(ARGV[3])
local may_start, lease, refresh_on_use = ARGV[4], tonumber(ARGV[5]), ARGV[6]
local running = running_entry(request)

local earlier, tombstone = find(request[ID])
if tombstone then return 'no_room' end
if not earlier and request[KEY] ~= '' then
  local holder = call('GET', under .. 'key:' .. request[KEY])
  earlier = holder and find(holder)
elseif not earlier and request[CREDENTIAL] ~= '' then
  local twin = request[CREDENTIAL] .. request[FINGERPRINT] .. '*'
  local entries = call('ZSCAN', running, 0, 'MATCH', twin, 'COUNT', 1000000000)[2]
  for at = 1, #entries, 2 do
    local job = find(string.sub(entries[at], -32))
    if job and job[STATE] == 'running' and (not earlier or job[POSITION] < earlier[POSITION]) then
      earlier = job
    end
  end
end
if earlier then return seen(earlier, earlier[FINGERPRINT] == request[FINGERPRINT], refresh_on_use) end

local count = call('ZCARD', running)
if count > 0 then
  for _, entry in ipairs(call('ZRANGEBYSCORE', running, '-inf', lease_now)) do
    find(string.sub(entry, -32))
    call('ZREM', running, entry)
    count = count - 1
  end
end
if count >= max_running then return 'account_full' end
if may_start ~= '1' then return 'no_room' end

request[POSITION], request[STARTED] = tick, now
call('ZADD', under .. 'listed', order, request[ID])
save_running(request, lease)
return seen(request)
