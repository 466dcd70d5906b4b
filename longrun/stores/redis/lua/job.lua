-- What the scripts in jobs/ share. KEYS[1] is "<namespace>:1:{<account>}:", and under it lie:
--   job:<id>        the job, as a MessagePack array of `Record`'s fields; "" once withdrawn
--   answer:<id>     its answer, while it is kept; chunks:<id> is a hash of its blobs' pieces
--   origin:<id>     where it came from, while it runs or is kept
--   key:<key>       the id of the job that holds an idempotency key
--   running:<kind>  owner .. fingerprint .. id, by ALIVE_UNTIL
--   listed          the ids of running and kept jobs, by position
--   lru, expiry     id .. size of each kept answer, by last use and by the end of its keep
--   size            the size of the kept answers in all
--   made:<kind>     how many remembered jobs have started since this count began
--   room            how much the account may hold before the server's memory is looked at again
-- Format 1 ends with the field FORMAT. Its scripts keep those that follow, and its jobs lack them.
local FEW_BYTES = 65536 -- Too few to be anyone's unfair share.

local under = KEYS[1]
local order = string.format('%d', tick) -- Redis takes a microsecond to format a number itself.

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
  return job[STOP_REQUESTED] and job[STATE] == 'running' and 'stop' or 'go_on'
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
-- It says for how long the job would then be kept.
local function save_running(job, lease, is_alone)
  local alive_for = lease + (job[RESUME_WITHIN] or 0)
  local life = alive_for + job[KEEP] + job[REMEMBER]
  local lasts, running, entry = ttl(life), running_entry(job)
  job[ALIVE_UNTIL] = lease_now + alive_for
  call('SET', under .. 'job:' .. job[ID], cmsgpack.pack(job), 'PX', lasts)
  if job[KEY] ~= '' then call('SET', under .. 'key:' .. job[KEY], job[ID], 'PX', lasts) end
  call('ZADD', running, job[ALIVE_UNTIL], entry)
  if is_alone then call('PEXPIRE', running, lasts) else outlive(running, life) end
  outlive(under .. 'listed', alive_for + job[KEEP])
  if has_pieces(job) then outlive(under .. 'chunks:' .. job[ID], alive_for + job[KEEP]) end
  return alive_for + job[KEEP]
end

local function keep_origin(id, seconds) call('PEXPIRE', under .. 'origin:' .. id, ttl(seconds)) end

local function erase(job, blobs) -- One bit for each.
  local chunks = under .. 'chunks:' .. job[ID]
  for _, number in ipairs(has_pieces(job) and call('HKEYS', chunks) or {}) do
    if bit.band(blobs, 2 ^ math.floor(number / 2 ^ 32)) > 0 then call('HDEL', chunks, number) end
  end
end

local function put_piece(job, number, piece)
  call('HSET', under .. 'chunks:' .. job[ID], string.format('%d', number), piece)
  job[BLOB_BYTES] = job[BLOB_BYTES] + #piece
end

local function unlist(entry, runs_again)
  local id = string.sub(entry, 1, 32)
  call('ZREM', under .. 'expiry', entry)
  if runs_again then return call('UNLINK', under .. 'answer:' .. id) end
  call('ZREM', under .. 'listed', id)
  call('UNLINK', under .. 'answer:' .. id, under .. 'chunks:' .. id, under .. 'origin:' .. id)
end

local function drop_answer(entry, runs_again)
  unlist(entry, runs_again)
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
    job[STATE], job[ENDED_AT] = 'interrupted', math.max(job[STARTED_AT], now - overdue)
    go_on_if_full()
    resave(job)
    local left = job[ENDED_AT] + job[KEEP] - now
    if has_pieces(job) then outlive(under .. 'chunks:' .. id, left) end
    call('SET', under .. 'answer:' .. id, cmsgpack.pack(nil), 'PX', ttl(left))
    call('ZADD', under .. 'expiry', job[ENDED_AT] + job[KEEP], answer_entry(job))
    outlive(under .. 'expiry', left)
    call('ZREM', running_entry(job))
    erase(job, 2 ^ BLOB.REQUEST)
  end
  local expires = job[ENDED_AT] + job[KEEP]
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
