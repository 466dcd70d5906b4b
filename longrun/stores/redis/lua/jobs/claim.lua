local request, max_running, has_room, lease, refresh_on_use = unpack(step)
local RECORD_BYTES = 900 -- What the server spends on a job, its key and their index entries.
local made = under .. 'made:' .. request[KIND]
local own, holder, size, records, room = unpack(call('MGET', under .. 'job:' .. request[ID],
  under .. 'key:' .. request[KEY], under .. 'size', made, under .. 'room'))
if own == '' then return 'no_room' end

local earlier = own and find(request[ID])
if earlier and earlier[STATE] == 'running' and earlier[ATTEMPT] == request[ATTEMPT] then
  return 'started'
end
earlier = earlier or holder and find(holder)
if not earlier and request[KEY] == '' and request[TWIN] ~= '' then
  for _, entry in ipairs(call('ZRANGE', (running_entry(request)), 0, -1)) do
    local job = string.sub(entry, 1, -65) == request[OWNER] and find(string.sub(entry, -32))
    local is_twin = job and job[STATE] == 'running' and job[TWIN] == request[TWIN]
    if is_twin and (not earlier or job[POSITION] < earlier[POSITION]) then earlier = job end
  end
end
if earlier then
  local compared = (earlier[SAMENESS] or '') ~= '' and SAMENESS or FINGERPRINT
  return seen(earlier, request[KEY] == '' or earlier[compared] == request[compared], refresh_on_use)
end

local running = count_running(request, max_running)
if running >= max_running then return 'account_full' end
if not has_room then return 'no_room' end

local pinned = (records or 0) * RECORD_BYTES
if pinned + (size or 0) > tonumber(room or FEW_BYTES) then
  drop_expired_answers()
  local held, free = pinned + (call('GET', under .. 'size') or 0), free_memory()
  if held >= free then return 'no_room' end
  call('SET', under .. 'room', held + (free - held) / 8, 'PX', 1000)
end

request[POSITION], request[STARTED_AT] = tick, now
call('ZADD', under .. 'listed', order, request[ID])
if call('INCR', made) == 1 then call('PEXPIRE', made, ttl(request[KEEP] + request[REMEMBER])) end
if ARGV[4] then put_piece(request, BLOB.REQUEST * 2 ^ 32, ARGV[4]) end
local lasts = ttl(save_running(request, lease, running == 0))
if ARGV[3] ~= '' then call('SET', under .. 'origin:' .. request[ID], ARGV[3], 'PX', lasts) end
return 'started'
