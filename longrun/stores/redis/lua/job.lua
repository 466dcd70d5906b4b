-- What the scripts in jobs/ share. KEYS[1] is "<namespace>:1:{<account>}:", and under it lie:
--   job:<id>        the job, as a MessagePack array of the fields below; "" once withdrawn
--   answer:<id>     its answer, while it is kept; chunks:<id> is a hash of its blobs' pieces
--   key:<key>       the id of the job that holds an idempotency key
--   running:<kind>  owner .. fingerprint .. id, by ALIVE_UNTIL
--   listed          the ids of running and kept jobs, by position
--   lru, expiry     id .. size of each kept answer, by last use and by the end of its keep
--   size            the size of the kept answers in all
--   made:<kind>     how many remembered jobs have started since this count began
--   room            how much the account may hold before the server's memory is looked at again
local ID, KIND, OWNER, KEY, FINGERPRINT, CANCELLABLE, KEEP, REMEMBER = 1, 2, 4, 5, 6, 7, 8, 9
local STATE, PROGRESS, STOP, POSITION, STARTED, ENDED = 10, 11, 12, 13, 14, 15
local ALIVE_UNTIL, WATCHED, SIZE = 16, 17, 18
-- Format 1 ends here. Its scripts keep the fields that follow, and its jobs lack them.
local SAMENESS, TWIN, RESUME_WITHIN, ATTEMPT, TAKER, BLOB_BYTES = 20, 21, 22, 23, 24, 25
local HAS_ON_END, END_DUE, ORIGIN = 26, 27, 28
local ORIGIN_PIECE = BLOB.NOTES * 2 ^ 32 + 2 ^ 31
local FEW_BYTES = 65536 -- Too few to be anyone's unfair share.

local under = KEYS[1]
local order = string.format('%d', tick) -- Redis takes a microsecond to format a number itself.

local function is_unfinished(job) return UNFINISHED[job[STATE]] end
local function answer_entry(job) return string.format('%s%d', job[ID], job[SIZE]) end
local function has_pieces(job) return (job[BLOB_BYTES] or 0) > 0 end
local function holds_key(job) return call('GET', under .. 'key:' .. job[KEY]) == job[ID] end

local function running_entry(job)
  return under .. 'running:' .. job[KIND], job[OWNER] .. job[FINGERPRINT] .. job[ID]
end

-- A user may be denied the channel, and that must not stop a script half-way.
local function announce(id) redis.pcall('PUBLISH', string.match(under, '^[^{]*') .. 'news', id) end

local function verdict_on(job, attempt)
  if not job then return 'unknown' end
  if attempt ~= (job[ATTEMPT] or 1) then return 'lost' end
  return job[STOP] and job[STATE] == 'running' and 'stop' or 'go_on'
end

local function free_memory()
  local info = tostring(redis.pcall('INFO', 'memory')) -- Where it is denied, memory is endless.
  local function bytes(name) return tonumber(string.match(info, name .. ':([1-9]%d*)')) end
  local most = bytes('maxmemory') or bytes('total_system_memory') or 2 ^ 50
  return most - (bytes('used_memory') or 0)
end

local function resave(job)
  go_on_if_full()
  call('SET', under .. 'job:' .. job[ID], cmsgpack.pack(job), 'KEEPTTL')
end

-- Saves a running job under a new lease. Should that lapse, the job must still be remembered.
local function save_running(job, lease)
  local alive_for = lease + (job[RESUME_WITHIN] or 0)
  local life = alive_for + job[KEEP] + job[REMEMBER]
  local running, entry = running_entry(job)
  job[ALIVE_UNTIL] = lease_now + alive_for
  call('SET', under .. 'job:' .. job[ID], cmsgpack.pack(job), 'PX', ttl(life))
  if job[KEY] ~= '' then call('SET', under .. 'key:' .. job[KEY], job[ID], 'PX', ttl(life)) end
  call('ZADD', running, job[ALIVE_UNTIL], entry)
  outlive(running, life)
  outlive(under .. 'listed', alive_for + job[KEEP])
  if has_pieces(job) then outlive(under .. 'chunks:' .. job[ID], alive_for + job[KEEP]) end
end

local function erase(job, blobs) -- One bit for each.
  local chunks = under .. 'chunks:' .. job[ID]
  for _, number in ipairs(has_pieces(job) and call('HKEYS', chunks) or {}) do
    if bit.band(blobs, 2 ^ math.floor(number / 2 ^ 32)) > 0 then call('HDEL', chunks, number) end
  end
end

local function put_note(job, number, note)
  call('HSET', under .. 'chunks:' .. job[ID], string.format('%d', number), note)
  job[BLOB_BYTES] = job[BLOB_BYTES] + #note
end

-- The record of an ended job outlasts its answer, and its origin must not.
local function move_origin(job)
  if (job[ORIGIN] or '') == '' then return end
  put_note(job, ORIGIN_PIECE, job[ORIGIN])
  job[ORIGIN] = ''
end

local function drop_answer(entry, runs_again)
  local id = string.sub(entry, 1, 32)
  call('ZREM', under .. 'expiry', entry)
  if runs_again then
    call('UNLINK', under .. 'answer:' .. id)
  else
    call('ZREM', under .. 'listed', id)
    call('UNLINK', under .. 'answer:' .. id, under .. 'chunks:' .. id)
  end
  if call('ZREM', under .. 'lru', entry) == 1 then
    local left = call('DECRBY', under .. 'size', string.sub(entry, 33))
    if left <= 0 then call('DEL', under .. 'size') end
  end
end

local function drop_expired_answers()
  for _, it in ipairs(call('ZRANGEBYSCORE', under .. 'expiry', '-inf', now)) do drop_answer(it) end
end

-- Returns a job as time has left it, or nil if it is unknown or forgotten.
local function find(id, spares_lapse)
  local packed = call('GET', under .. 'job:' .. id)
  if not packed or packed == '' then return nil end
  local job = cmsgpack.unpack(packed)
  if job[STATE] == 'running' then
    local overdue = lease_now - job[ALIVE_UNTIL]
    if overdue < 0 or spares_lapse then return job end
    job[STATE], job[ENDED] = 'interrupted', math.max(job[STARTED], now - overdue)
    go_on_if_full()
    move_origin(job)
    resave(job)
    local left = job[ENDED] + job[KEEP] - now
    if has_pieces(job) then outlive(under .. 'chunks:' .. id, left) end
    call('SET', under .. 'answer:' .. id, cmsgpack.pack(nil), 'PX', ttl(left))
    call('ZADD', under .. 'expiry', job[ENDED] + job[KEEP], answer_entry(job))
    outlive(under .. 'expiry', left)
    call('ZREM', running_entry(job))
    erase(job, 2 ^ BLOB.REQUEST)
  end
  local expires = job[ENDED] + job[KEEP]
  local is_kept = call('EXISTS', under .. 'answer:' .. id) == 1
  if is_kept and now >= expires then drop_answer(answer_entry(job)) end
  if now >= expires + job[REMEMBER] then return nil end
  if now >= expires or not is_kept then job[STATE], job[PROGRESS] = 'expired', '' end
  return job
end

local function count_running(job, max_running)
  local running = running_entry(job)
  local count = call('ZCARD', running)
  if count < max_running then return count end
  for _, entry in ipairs(call('ZRANGEBYSCORE', running, '-inf', lease_now)) do
    find(string.sub(entry, -32))
    call('ZREM', running, entry)
  end
  return call('ZCARD', running)
end

local function seen(job, with_answer, refresh_on_use)
  local has_answer = with_answer and job[STATE] ~= 'running' and job[STATE] ~= 'expired'
  if has_answer and refresh_on_use then -- A full server refuses this, and must still answer.
    redis.pcall('ZADD', under .. 'lru', 'XX', order, answer_entry(job))
  end
  local answer = has_answer and call('GET', under .. 'answer:' .. job[ID])
  return { cmsgpack.pack({ job, now, lease_now }), answer or false }
end
