-- The index over all accounts. An entry is id .. account, and only says where to look.
-- KEYS[1] is "<namespace>:1:{/}index:", and under it lie these sorted sets:
--   running               by when each would have expired, had it lapsed
--   <state>:<kind>:<end>  a shelf of kept jobs, by their start in microseconds
--   id:<end>, key:<end>   shelves of remembered jobs, by a number made of the id or the key
--   shelves               their names, by <end>
-- A shelf takes the jobs that go at about the same time, and expires whole at its <end>.
local under, action = KEYS[1], step[1]
local running, catalog = under .. 'running', under .. 'shelves'

local function shelves() return call('ZREVRANGEBYSCORE', catalog, '+inf', now) end

if action == 'now' then return math.ceil(now) end

if action == 'write' then -- It says how many jobs were new to a shelf of ids.
  local _, added, removed = unpack(step)
  local new = 0
  call('ZREMRANGEBYSCORE', running, '-inf', now) -- A removal first, so that a full server goes on.
  call('ZREMRANGEBYSCORE', catalog, '-inf', now)
  for _, it in ipairs(added) do
    local shelf, ends, scored_entries = unpack(it)
    if ends > now then
      local count = call('ZADD', under .. shelf, unpack(scored_entries))
      if string.sub(shelf, 1, 3) == 'id:' then new = new + count end
      if shelf == 'running' then
        outlive(running, ends - now)
      else
        call('PEXPIRE', under .. shelf, ttl(ends - now))
        call('ZADD', catalog, ends, shelf)
        outlive(catalog, ends - now)
      end
    end
  end
  for shelf, entries in pairs(removed) do
    for at = 1, #entries, 1000 do -- One job may evict more than `unpack` takes.
      call('ZREM', under .. shelf, unpack(entries, at, math.min(at + 999, #entries)))
    end
  end
  return new
end

if action == 'running' then return call('ZRANGEBYSCORE', running, now, '+inf') end

if action == 'find' then
  local start, number, found = step[2] .. ':', step[3], {}
  for _, shelf in ipairs(shelves()) do
    if string.sub(shelf, 1, #start) == start then
      for _, it in ipairs(call('ZRANGEBYSCORE', under .. shelf, number, number)) do
        found[#found + 1] = it
      end
    end
  end
  return found
end

if action == 'newest' then -- As [start, entry, shelf].
  local _, states, kind, since, before, before_id, count = unpack(step)
  local found = {}
  local below, sort_at = tonumber(before), count
  local function keep_newest()
    table.sort(found, function(a, b) return a[1] > b[1] or a[1] == b[1] and a[2] > b[2] end)
    for at = #found, count + 1, -1 do found[at] = nil end
  end
  for _, shelf in ipairs(shelves()) do
    local state, of_kind = string.match(shelf, '^(.-):(.-):')
    local offset, taken = 0, 0
    while states[state] and (kind == '' or kind == of_kind) and taken < count do
      local page = call('ZREVRANGEBYSCORE', under .. shelf, before, since, 'WITHSCORES',
        'LIMIT', offset, count)
      for at = 1, #page, 2 do
        local started = tonumber(page[at + 1])
        if started < below or string.sub(page[at], 1, 32) < before_id then
          found[#found + 1], taken = { started, page[at], shelf }, taken + 1
        end
      end
      if #page < 2 * count then break end
      offset = offset + count
    end
    if #found >= sort_at then -- Older ones then need not be read.
      keep_newest()
      since, sort_at = string.format('%d', found[count][1]), 2 * count
    end
  end
  keep_newest()
  return found
end

if action == 'cursor' then -- How far a server's keys have been looked through.
  local name = under .. 'cursor:' .. step[2]
  if not step[3] then return call('GET', name) or '0' end
  go_on_if_full()
  return call('SET', name, step[3], 'PX', ttl(3600))
end
